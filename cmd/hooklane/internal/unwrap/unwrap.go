package unwrap

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"hooklane/internal/seal"
)

// timeout bounds the unwrapping of one key, with the search for credentials.
const timeout = 30 * time.Second

// Services are those that may be asked. One that no key names is not even looked at.
type Services struct {
	KMS   KMS
	Vault Vault
}

// Keys returns a list of master keys as seal.New reads it. In the given list, each may
// also be kms: and a CiphertextBlob in base64, or a ciphertext of Vault's, which starts with vault:.
func (s Services) Keys(ctx context.Context, list string) (string, error) {
	keys := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == '\ufeff' || unicode.IsSpace(r) })
	for i, key := range keys {
		plain, err := s.key(ctx, key)
		if err != nil && len(keys) > 1 {
			err = fmt.Errorf("key %d of %d: %w", i+1, len(keys), err)
		}
		if err != nil {
			return "", err
		}
		keys[i] = plain
	}
	return strings.Join(keys, ","), nil
}

func (s Services) key(ctx context.Context, key string) (_ string, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var plain []byte
	switch prefix, wrapped, found := strings.Cut(key, ":"); {
	case !found:
		return key, nil
	case strings.EqualFold(prefix, "kms"):
		plain, err = s.KMS.decrypt(ctx, wrapped)
	case strings.EqualFold(prefix, "vault"):
		plain, err = s.Vault.decrypt(ctx, "vault:"+wrapped)
	default:
		return "", errors.New(`a wrapped key must start with "kms:" or "vault:"`)
	}
	if err != nil {
		return "", err
	}
	// What was wrapped is the key's bytes, or the text of a master.key.
	for _, text := range []string{base64.StdEncoding.EncodeToString(plain), string(plain)} {
		if _, err := seal.New(text); err == nil {
			return text, nil
		}
	}
	return "", fmt.Errorf("what is wrapped has %d bytes, and is no master key: wrap 32 bytes, or their base64", len(plain))
}
