package cluster

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyAMissingConnectionEndsAScrapeEarly(t *testing.T) {
	const limit = time.Second
	slow := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(2 * limit) }))
	defer slow.Close()
	get := func(transport *http.Transport) error {
		ctx, cancel := ifConnectedWithin(t.Context(), limit)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, slow.URL, nil)
		require.NoError(t, err)
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	dropping := net.Dialer{Control: func(string, string, syscall.RawConn) error {
		<-t.Context().Done()
		return t.Context().Err()
	}}
	assert.ErrorIs(t, get(&http.Transport{DialContext: dropping.DialContext}), context.Canceled)
	assert.NoError(t, get(&http.Transport{DisableKeepAlives: true}))
}
