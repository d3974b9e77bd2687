package cluster

import (
	"net/http"
	"time"
)

var retryPauses = []time.Duration{50 * time.Millisecond, 400 * time.Millisecond}

// passing reports whether an HTTP status blames the server, and not the request.
func passing(status int) bool {
	return status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
}

// retrying repeats a request that met a passing fault, which client-go does only
// if the reply has a Retry-After. Each of shardgen's writes can be repeated: it
// carries a precondition, or has the same effect twice.
type retrying struct{ next http.RoundTripper }

func (t retrying) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	for _, pause := range retryPauses {
		again := err == nil && passing(response.StatusCode) && response.Header.Get("Retry-After") == ""
		if !again || request.Body != nil && request.GetBody == nil {
			break
		}
		_ = response.Body.Close() // it is not read
		select {
		case <-request.Context().Done():
			return nil, request.Context().Err()
		case <-time.After(pause):
		}
		request = request.Clone(request.Context())
		if request.GetBody != nil {
			if request.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
		response, err = t.next.RoundTrip(request)
	}
	return response, err
}
