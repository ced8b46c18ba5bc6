package schema

// The library notices no limit until it has made the whole JSON. Yet a megabyte can hold half a million empty
// messages, or an Any in an Any 40,000 times over, each level of which it copies. So a large record is sized first.

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// maxUnsizedBytes is too few to make much work, whatever they hold.
const maxUnsizedBytes = 8 << 10

// protobufSizer finds the least JSON that a message can become. It leaves damaged bytes for the library to report.
type protobufSizer struct {
	file      *protobufFile
	jsonBytes int
	tooDeep   bool
}

func (p *protobufFile) checkSize(message protoreflect.MessageDescriptor, encoded []byte, maxBytes int) error {
	if len(encoded) <= maxUnsizedBytes {
		return nil
	}
	s := protobufSizer{file: p}
	s.addMessage(message, encoded, maxDepth)
	switch {
	case s.tooDeep:
		return errTooDeep
	case s.jsonBytes > maxBytes:
		return ErrTooLarge
	}
	return nil
}

func (s *protobufSizer) addMessage(message protoreflect.MessageDescriptor, encoded []byte, depth int) {
	const anyURL, anyValue = 1, 2
	if depth == 0 {
		s.tooDeep = true
		return
	}
	isAny := message.FullName() == "google.protobuf.Any"
	var url, held []byte
	for len(encoded) > 0 {
		number, wire, size := protowire.ConsumeField(encoded)
		if size < 0 {
			return
		}
		_, _, tagSize := protowire.ConsumeTag(encoded)
		value := encoded[tagSize:size]
		encoded = encoded[size:]
		if wire == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		switch f := s.fieldOf(message, number); {
		case isAny && number == anyURL:
			url = value
		case isAny && number == anyValue:
			held = value
		case f != nil:
			s.addField(f, value, depth)
		}
	}
	if !isAny {
		return
	}
	if inner, err := s.file.types.FindMessageByURL(string(url)); err == nil {
		s.addMessage(inner.Descriptor(), held, depth-1)
	}
}

func (s *protobufSizer) fieldOf(message protoreflect.MessageDescriptor, number protowire.Number) protoreflect.FieldDescriptor {
	if f := message.Fields().ByNumber(number); f != nil || !message.ExtensionRanges().Has(number) {
		return f
	}
	extension, err := s.file.types.FindExtensionByNumber(message.FullName(), number)
	if err != nil {
		return nil
	}
	return extension.TypeDescriptor()
}

// addField counts only the items of lists. Any other field is written once, however often it comes.
func (s *protobufSizer) addField(f protoreflect.FieldDescriptor, value []byte, depth int) {
	if f.Message() != nil {
		s.addMessage(f.Message(), value, depth-1)
	}
	if !f.IsList() {
		return
	}
	s.jsonBytes += len("0,")
	for f.Kind() == protoreflect.EnumKind {
		number, size := protowire.ConsumeVarint(value)
		if size < 0 {
			return
		}
		value = value[size:]
		if known := f.Enum().Values().ByNumber(protoreflect.EnumNumber(number)); known != nil {
			s.jsonBytes += len(known.Name())
		}
	}
}
