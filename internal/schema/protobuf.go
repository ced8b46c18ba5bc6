package schema

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/walk"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"hooklane/internal/jsonscan"
)

const (
	rootFile = "the schema"
	// maxMessageDepth is Java's limit. A level of messages may be two of JSON.
	maxMessageDepth = 100
)

// protobufFile decodes the messages of one .proto file.
type protobufFile struct {
	file  protoreflect.FileDescriptor
	types *dynamicpb.Types // for extensions, and for what an Any holds
}

func compileProtobuf(text string, references []reference) (decoder, error) {
	sources := map[string]string{rootFile: text}
	for _, ref := range references {
		sources[ref.name] = ref.text
	}
	compiler := protocompile.Compiler{Resolver: protocompile.CompositeResolver{protobufSources(sources), builtInImports}}
	compiled, err := compiler.Compile(context.Background(), rootFile)
	if err != nil {
		return nil, err
	}
	files := new(protoregistry.Files)
	if err := registerWithImports(files, compiled[0]); err != nil {
		return nil, err
	}
	for _, file := range wellKnownFiles {
		_ = registerWithImports(files, file) // an Any may hold one that is not imported; if it is, this fails
	}
	return &protobufFile{compiled[0], dynamicpb.NewTypes(files)}, nil
}

func registerWithImports(files *protoregistry.Files, file protoreflect.FileDescriptor) error {
	if _, err := files.FindFileByPath(file.Path()); err == nil {
		return nil
	}
	for i := range file.Imports().Len() {
		if err := registerWithImports(files, file.Imports().Get(i)); err != nil {
			return err
		}
	}
	return files.RegisterFile(file)
}

// protobufSources holds schemas by their import paths.
type protobufSources map[string]string

// FindFileByPath implements protocompile.Resolver. Some clients register a file's descriptor in base64 in place of
// its text, and some registries hand that back as it came. No .proto text is valid base64.
func (s protobufSources) FindFileByPath(path string) (protocompile.SearchResult, error) {
	text, found := s[path]
	if !found {
		return protocompile.SearchResult{}, fs.ErrNotExist
	}
	encoded, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return protocompile.SearchResult{Source: strings.NewReader(text)}, nil
	}
	file := new(descriptorpb.FileDescriptorProto)
	if err := proto.Unmarshal(encoded, file); err != nil {
		return protocompile.SearchResult{}, err
	}
	file.Name = &path
	// The descriptors in generated code leave out the default JSON names, which the compiler requires.
	err = walk.DescriptorProtos(file, func(_ protoreflect.FullName, part proto.Message) error {
		if field, is := part.(*descriptorpb.FieldDescriptorProto); is && field.JsonName == nil {
			field.JsonName = new(JSONName(field.GetName()))
		}
		return nil
	})
	return protocompile.SearchResult{Proto: file}, err
}

// JSONName returns the name that a Protobuf field has in JSON by default, which is in lowerCamelCase.
func JSONName(name string) string {
	words := strings.Split(name, "_")
	for i, word := range words {
		if i > 0 && word != "" {
			words[i] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "")
}

func (p *protobufFile) decode(dst []byte, f Frame, o Options) (Decoded, error) {
	descriptor, payload, err := p.messageOf(f)
	if err != nil {
		return Decoded{}, err
	}
	if o.Fields != nil {
		payload = onlyFields(descriptor, payload, o.Fields)
	}
	if len(payload) > o.MaxBytes { // its JSON would be longer still
		return Decoded{}, ErrTooLarge
	}
	if err := p.checkSize(descriptor, payload, o.MaxBytes); err != nil {
		return Decoded{}, err
	}
	message := dynamicpb.NewMessage(descriptor)
	in := proto.UnmarshalOptions{AllowPartial: true, DiscardUnknown: true, Resolver: p.types, RecursionLimit: maxMessageDepth}
	if err := in.Unmarshal(payload, message); err != nil {
		return Decoded{}, steady(err)
	}
	dst, err = protojson.MarshalOptions{AllowPartial: true, Resolver: p.types}.MarshalAppend(dst, message)
	if err != nil {
		return Decoded{}, steady(err)
	}
	// protojson adds spaces that differ from one build to the next, but an event's bytes must not.
	if err := (*jsontext.Value)(&dst).Compact(); err != nil {
		return Decoded{}, err
	}
	if jsonscan.NestsDeeper(dst, maxDepth) { // each Any has a limit of its own
		return Decoded{}, errTooDeep
	}
	return Decoded{JSON: dst, Name: string(descriptor.FullName()), Message: descriptor}, nil
}

// steady drops the prefix of the library's message, which also differs between builds.
func steady(err error) error {
	return errors.New(strings.TrimSpace(strings.TrimPrefix(err.Error(), "proto:")))
}

// messageOf reads the index that says which of the file's messages a frame holds.
func (p *protobufFile) messageOf(f Frame) (message protoreflect.MessageDescriptor, payload []byte, err error) {
	var format sr.ConfluentHeader
	var path []int
	if payload = f.Payload; f.inHeader {
		path, _, err = format.DecodeIndex(f.headerRest, maxMessageDepth)
	} else {
		path, payload, err = format.DecodeIndex(payload, maxMessageDepth)
	}
	if err != nil {
		return nil, nil, errors.New("it has no message index after the schema's id")
	}
	choices := p.file.Messages()
	for _, index := range path {
		if message, err = messageAt(choices, index); err != nil {
			return nil, nil, err
		}
		choices = message.Messages()
	}
	return message, payload, nil
}

// messageAt allows for two ways of counting. A map field has a hidden nested message for its entries,
// which some serializers count and others do not. Reading a record as the wrong message would go unnoticed.
func messageAt(messages protoreflect.MessageDescriptors, index int) (protoreflect.MessageDescriptor, error) {
	var found protoreflect.MessageDescriptor
	declared := 0
	for i := range messages.Len() {
		m := messages.Get(i)
		if m.IsMapEntry() {
			continue
		}
		if i == index || declared == index {
			if found != nil {
				return nil, fmt.Errorf("its message index may mean %s or %s, as serializers differ on counting "+
					"map fields: declare nested messages before those fields", found.FullName(), m.FullName())
			}
			found = m
		}
		declared++
	}
	if found == nil {
		return nil, errors.New("its message index names no message of the schema")
	}
	return found, nil
}

// onlyFields cuts an encoded message down to some fields, which costs far less than decoding the others.
// It keeps the fields of any oneof, since a later one replaces an earlier.
func onlyFields(message protoreflect.MessageDescriptor, encoded []byte, names []string) (kept []byte) {
	wanted := make([]protoreflect.FieldDescriptor, 0, MaxLocated)
	for _, name := range names {
		wanted = append(wanted, FieldOf(message, name))
	}
	for rest := encoded; len(rest) > 0; {
		number, _, size := protowire.ConsumeField(rest)
		if size < 0 {
			return encoded
		}
		f := message.Fields().ByNumber(number)
		if f == nil || f.ContainingOneof() != nil || slices.Contains(wanted, f) {
			kept = append(kept, rest[:size]...)
		}
		rest = rest[size:]
	}
	return kept
}

// FieldOf returns the field of a message that a name means, in either spelling, or nil.
func FieldOf(message protoreflect.MessageDescriptor, name string) protoreflect.FieldDescriptor {
	fields := message.Fields()
	return cmp.Or(fields.ByTextName(name), fields.ByJSONName(name), fields.ByJSONName(JSONName(name)))
}

// ImpliedJSON returns what a bool or an enum is when the JSON leaves it out. For any other field it returns nothing:
// an empty string or a zero stands for a value that nobody set, and must not name a tenant or an event.
func ImpliedJSON(f protoreflect.FieldDescriptor) string {
	switch {
	case f.HasPresence() || f.IsList():
	case f.Kind() == protoreflect.BoolKind:
		return "false"
	case f.Kind() == protoreflect.EnumKind:
		return jsonscan.Quote(string(f.Enum().Values().Get(0).Name()))
	}
	return ""
}
