package schema

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/sr"

	"hooklane/internal/jsonscan"
)

// maxReferences limits the schemas that one schema refers to, at any depth.
const maxReferences = 1000

var (
	errMissing           = errors.New("the registry does not have it") // its own "not found"
	errTooManyReferences = fmt.Errorf("it refers to over %d schemas", maxReferences)
)

// reference is a schema that another needs, under the name that it is imported by.
type reference struct{ name, text string }

// fetch returns an error only if asking again may help. A schema that cannot be used gives a decoder that says why.
func (r *Registry) fetch(schema id) (d decoder, err error) {
	err = errNoRegistry
	for _, client := range r.clients {
		d, err = r.fetchFrom(client, schema)
		if err == nil || errors.Is(err, errMissing) {
			break
		}
	}
	return d, err
}

func (r *Registry) fetchFrom(client *sr.Client, schema id) (decoder, error) {
	root, err := fetchRoot(r.life, client, schema)
	if err := checkAnswer(root, err); err != nil {
		return nil, err
	}
	if root.Type == sr.TypeJSON {
		return jsonDecoder{}, nil
	}
	references := referenceSet{client: client, seen: map[sr.SchemaReference]bool{}}
	// A version that has been soft-deleted still has records on the topic.
	switch err := references.add(sr.WithParams(r.life, sr.ShowDeleted), root.References); {
	case errors.Is(err, errTooManyReferences):
		return unusable{err}, nil
	case err != nil:
		return nil, err
	}
	compile := compileAvro
	if root.Type == sr.TypeProtobuf {
		compile = compileProtobuf
	}
	d, err := compile(root.Schema, references.inOrder)
	if err != nil {
		r.log.Error("a schema cannot be used, so its records become dead letters", "schema", schema.String(), "error", err)
		return unusable{err}, nil
	}
	return d, nil
}

func fetchRoot(ctx context.Context, client *sr.Client, schema id) (sr.Schema, error) {
	if schema.guid == "" {
		return client.SchemaByID(ctx, schema.number)
	}
	found, err := client.SchemaByGUID(ctx, schema.guid)
	return found.Schema, err
}

// referenceSet gathers what a schema refers to.
type referenceSet struct {
	client  *sr.Client
	seen    map[sr.SchemaReference]bool
	inOrder []reference // each comes after those that it needs
}

func (s *referenceSet) add(ctx context.Context, references []sr.SchemaReference) error {
	for _, ref := range references {
		if s.seen[ref] {
			continue
		}
		s.seen[ref] = true
		if len(s.seen) > maxReferences {
			return errTooManyReferences
		}
		found, err := s.client.SchemaByVersion(ctx, ref.Subject, ref.Version)
		if err := checkAnswer(found.Schema, err); err != nil {
			return fmt.Errorf("its reference to version %d of %s: %w", ref.Version, ref.Subject, err)
		}
		if err := s.add(ctx, found.References); err != nil {
			return err
		}
		s.inOrder = append(s.inOrder, reference{ref.Name, found.Schema.Schema})
	}
	return nil
}

// checkAnswer tells the registry's "not found" from the 404 of a wrong URL, which must not dead-letter a whole topic.
// Only the first has one of the API's five-digit codes.
func checkAnswer(found sr.Schema, err error) error {
	refusal, answered := errors.AsType[*sr.ResponseError](err)
	switch {
	case err == nil && found.Schema == "":
		return errors.New("the answer holds no schema, as if a gateway had given it")
	case !answered:
		return err
	case refusal.StatusCode == http.StatusNotFound && refusal.ErrorCode/100 == http.StatusNotFound:
		return errMissing
	case refusal.StatusCode == http.StatusNotFound:
		return fmt.Errorf("%s answered 404, and not as a schema registry does: check the URL and its path", refusal.URL)
	case refusal.StatusCode == http.StatusUnauthorized, refusal.StatusCode == http.StatusForbidden:
		return fmt.Errorf("%s answered %d: check the registry's user and password", refusal.URL, refusal.StatusCode)
	default:
		return fmt.Errorf("%s answered %d", refusal.URL, refusal.StatusCode)
	}
}

// jsonDecoder reads records that have a JSON Schema. Their serializer has validated them.
type jsonDecoder struct{}

func (jsonDecoder) decode(dst []byte, f Frame, _ Options) (Decoded, error) {
	if !utf8.Valid(f.Payload) || !jsonscan.Walk(string(f.Payload), maxDepth, nil) {
		return Decoded{}, errors.New("it is not valid JSON")
	}
	return Decoded{JSON: append(dst, f.Payload...)}, nil
}

// unusable stands for a schema that does not compile.
type unusable struct{ cause error }

func (u unusable) decode([]byte, Frame, Options) (Decoded, error) {
	return Decoded{}, fmt.Errorf("the schema is not valid: %w", u.cause)
}
