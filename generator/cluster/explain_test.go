package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestALogIsToldAsOneSentence(t *testing.T) {
	const (
		routine = `{"level":"info","ts":"2026-01-02T03:04:05Z","msg":"Starting workers","controller":"helmrelease","worker count":4}`
		failure = `{"level":"error","logger":"setup","msg":"unable to start manager","error":"Get \"https://10.0.0.1/api\": i/o timeout","stacktrace":"main.main\n\t/main.go:1"}`
	)
	for log, want := range map[string]string{
		"":                                       "",
		routine + "\n" + routine:                 "",
		failure + "\n" + routine:                 `unable to start manager: Get "https://10.0.0.1/api": i/o timeout`,
		`{"level":"error","msg":"lease lost"}`:   "lease lost",
		routine + "\nunknown flag:\t--concurent": "unknown flag: --concurent",
	} {
		assert.Equal(t, want, lastComplaint(log), log)
	}
}
