package cluster

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flux-shardgen/shardgen/generator/run"
)

func TestAFailureIsToldFromARefusal(t *testing.T) {
	forbidden := func(why string) error {
		return apierrors.NewForbidden(schema.GroupResource{Resource: "pods"}, "a", errors.New(why))
	}
	for name, tt := range map[string]struct {
		err              error
		passing, noRight bool
	}{
		"the connection is lost":   {err: io.ErrUnexpectedEOF, passing: true},
		"the server is overloaded": {err: apierrors.NewTooManyRequests("later", 1), passing: true},
		"a webhook is down":        {err: apierrors.NewInternalError(errors.New(`failed calling webhook "a"`))},
		"RBAC refuses":             {err: forbidden(`User "a" cannot delete resource "pods"`), noRight: true},
		"a quota refuses":          {err: forbidden("exceeded quota")},
	} {
		err := marked(tt.err)
		assert.EqualError(t, err, tt.err.Error(), name)
		assert.Equal(t, tt.passing, errors.Is(err, run.ErrPassing), name)
		assert.Equal(t, tt.noRight, errors.Is(err, run.ErrNoRight), name)
	}
}

func TestARequestIsRepeatedWholeOnlyAfterTheServersFault(t *testing.T) {
	for status, want := range map[int]int{http.StatusOK: 1, http.StatusConflict: 1, http.StatusBadGateway: 1 + len(retryPauses)} {
		bodies := make(chan string, 10)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			bodies <- string(body)
			w.WriteHeader(status)
		}))
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPatch, server.URL, strings.NewReader("patch"))
		require.NoError(t, err)
		response, err := retrying{server.Client().Transport}.RoundTrip(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		server.Close()

		require.Len(t, bodies, want, status)
		for range want {
			assert.Equal(t, "patch", <-bodies)
		}
	}
}
