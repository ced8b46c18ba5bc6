// Package registrytest plays a schema registry that can be made to fail. It has only the routes that Hooklane reads.
package registrytest

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
)

// Server is an http.Handler, and also listens at URL.
type Server struct {
	URL      string
	Status   atomic.Int32 // if set, every request is answered with this, as by a proxy
	Requests atomic.Int32

	mux     http.ServeMux
	mu      sync.Mutex
	schemas []sr.Schema // the schema with the id n is at n-1, and is version 1 of the subject "n"
}

// Start returns a Server that lasts as long as the test.
func Start(t testing.TB) *Server {
	s := new(Server)
	for _, route := range []string{
		"/schemas/ids/{id}", "/subjects/{id}/versions/1", "/schemas/guids/{id}",
	} {
		s.mux.HandleFunc("GET "+route, s.serveSchema)
	}
	listener := httptest.NewServer(s)
	t.Cleanup(listener.Close)
	s.URL = listener.URL
	return s
}

// ID names a schema that has been added.
type ID int

// Add registers a schema.
func (s *Server) Add(kind sr.SchemaType, text string, references ...sr.SchemaReference) ID {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.schemas = append(s.schemas, sr.Schema{Type: kind, Schema: text, References: references})
	return ID(len(s.schemas))
}

// As returns a reference to the schema, which is imported by a name.
func (id ID) As(name string) sr.SchemaReference {
	return sr.SchemaReference{Name: name, Subject: strconv.Itoa(int(id)), Version: 1}
}

// Frame puts the schema's id before a payload.
func (id ID) Frame(payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), payload...)
}

// Header returns the value of a header that names the schema by its GUID.
func (id ID) Header() []byte {
	return binary.BigEndian.AppendUint32(append([]byte{1}, make([]byte, 12)...), uint32(id))
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Requests.Add(1)
	if status := int(s.Status.Load()); status != 0 {
		http.Error(w, `{"status":"maintenance"}`, status)
		return
	}
	s.mux.ServeHTTP(w, r)
}

func (s *Server) serveSchema(w http.ResponseWriter, r *http.Request) {
	id, err := strconv.Atoi(r.PathValue("id"))
	if err != nil {
		_, _ = fmt.Sscanf(r.PathValue("id"), "00000000-0000-0000-0000-%x", &id) // else it is not found
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if id < 1 || id > len(s.schemas) {
		http.Error(w, `{"error_code":40403,"message":"no such schema"}`, http.StatusNotFound)
		return
	}
	_ = json.NewEncoder(w).Encode(s.schemas[id-1]) // the client may have gone
}
