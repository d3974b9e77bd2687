package compat

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/problem"
	"github.com/flux-shardgen/shardgen/generator/reconcile"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

var someTime = time.Unix(1, 0).UTC()

// filled returns a value in which every field is set, so that no output leaves one out.
func filled[T any]() *T {
	value := new(T)
	fill(reflect.ValueOf(value).Elem())
	return value
}

func fill(v reflect.Value) {
	switch {
	case !v.CanSet():
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(someTime))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case v.Kind() == reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key)
		fill(value)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field)
		}
	case v.Kind() == reflect.String:
		v.SetString("x")
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(1)
	case v.CanFloat():
		v.SetFloat(1)
	}
}

// fieldsOf returns the path and type of each field of a JSON text.
func fieldsOf(t *testing.T, name string, text []byte) []string {
	t.Helper()
	lines := leaves(t, name, text)
	for i, line := range lines {
		path, value, _ := strings.Cut(line, " = ")
		switch value[0] {
		case '"':
			lines[i] = path + " string"
		case 't', 'f':
			lines[i] = path + " boolean"
		default:
			lines[i] = path + " number"
		}
	}
	return lines
}

func TestEveryJSONFieldIsStillPrinted(t *testing.T) {
	failure := errors.New("failed")
	run := report.Run{Result: filled[run.Result](), Err: failure, Check: filled[reconcile.Status](), CheckErr: failure}
	var lines []string
	for name, write := range map[string]func(io.Writer) error{
		"apply":    func(w io.Writer) error { return run.Write(w, report.JSON, false) },
		"status":   func(w io.Writer) error { return report.Status(w, report.JSON, false, run.Check) },
		"validate": func(w io.Writer) error { return report.Problems(w, report.JSON, *filled[problem.List]()) },
		"explain":  func(w io.Writer) error { return report.Explain(w, report.JSON, filled[shard.Fleet]()) },
	} {
		var out bytes.Buffer
		require.NoError(t, write(&out))
		lines = append(lines, fieldsOf(t, name, out.Bytes())...)
	}
	assertKept(t, "json.txt", lines)
}

var (
	sample = regexp.MustCompile(`^(\w+)\{(.*)\} `)
	label  = regexp.MustCompile(`\w+="[^"]*"`)
)

func TestEveryMetricIsStillPublished(t *testing.T) {
	run := report.Run{Result: filled[run.Result](), Check: filled[reconcile.Status]()}
	run.Result.Skipped = ""
	path := filepath.Join(t.TempDir(), "metrics")
	require.NoError(t, report.Metrics{Run: run, Namespace: "x", Policy: "x", Now: someTime}.WriteFile(path))
	text, err := os.ReadFile(path)
	require.NoError(t, err)

	var lines []string
	for line := range strings.SplitSeq(string(text), "\n") {
		if nameAndType, declares := strings.CutPrefix(line, "# TYPE "); declares {
			lines = append(lines, nameAndType)
		}
		if series := sample.FindStringSubmatch(line); series != nil {
			for _, pair := range label.FindAllString(series[2], -1) {
				lines = append(lines, series[1]+" "+pair)
			}
		}
	}
	assertKept(t, "metrics.txt", lines)
}
