package service

import (
	"encoding/json"
	"encoding/pem"
	"reflect"
	"regexp"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"hooklane/internal/model"
)

// maxKeyBytes holds a key of maxRSABits. A much longer key is slow even to parse.
const maxKeyBytes = 3 << 10

// Credentials let Hooklane write to a queue. They are never shown, and no error quotes them.
type Credentials struct {
	Username string `json:"username,omitempty" maxLength:"1024" doc:"Of kafka, like password."`
	Password string `json:"password,omitempty" maxLength:"2048"`

	AccessKeyID     string `json:"access_key_id,omitempty" maxLength:"128" doc:"Of sqs and eventbridge, like the next two."`
	SecretAccessKey string `json:"secret_access_key,omitempty" maxLength:"256"`
	SessionToken    string `json:"session_token,omitempty" maxLength:"8192" doc:"Of a temporary key, which Hooklane cannot renew."`

	ServiceAccountKey KeyFile `json:"service_account_key,omitempty" doc:"Of pubsub: the key's JSON file, as an object or as a string."`
}

// KeyFile is the text of a JSON object, which may be given as itself or in a string.
type KeyFile string

// UnmarshalJSON implements json.Unmarshaler.
func (f *KeyFile) UnmarshalJSON(text []byte) error {
	*f = KeyFile(gjson.ParseBytes(text).String())
	return nil
}

var (
	accessKeyPattern = regexp.MustCompile(`^[\w-]+$`)
	awsSecretPattern = regexp.MustCompile(`^[!-~]*$`)
)

func badCredentials(field, problem string) error {
	return badDestination(".credentials"+field, problem)
}

// applyCredentials keeps the stored credentials only for the very same destination. Otherwise whoever may
// change an endpoint could have them sent to a server of their own, and read them there.
func applyCredentials(given *Credentials, old, d *model.Destination) (err error) {
	switch {
	case d.Type == model.DestinationKafka && d.SASL == "":
		if given != nil && *given != (Credentials{}) {
			return badDestination(".sasl", "must name the mechanism for the credentials: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
		}
	case given == nil && old == nil:
		return badCredentials("", "is required: Hooklane never uses its own")
	case given == nil:
		d.Credentials = old.Credentials
		if !reflect.DeepEqual(d, old) {
			return badCredentials("", "must be given again when anything else in destination changes")
		}
	case d.Type == model.DestinationKafka:
		d.Credentials, err = given.forKafka()
	case d.Type == model.DestinationPubSub:
		d.Credentials, err = given.forGoogle()
	default:
		d.Credentials, err = given.forAWS()
	}
	return err
}

func (given *Credentials) forKafka() (model.Credentials, error) {
	c := model.Credentials{ID: strings.TrimSpace(given.Username), Secret: given.Password}
	err := onlyFields(".credentials", given, []string{"username", "password"})
	switch {
	case err != nil:
	case c.ID == "" || c.Secret == "":
		err = badCredentials("", "must have a username and a password")
	case strings.ContainsFunc(c.ID+c.Secret, unicode.IsControl):
		err = badCredentials("", "must not have a line break or a control character")
	}
	return c, err
}

func (given *Credentials) forAWS() (model.Credentials, error) {
	c := model.Credentials{
		ID: strings.TrimSpace(given.AccessKeyID), Secret: strings.TrimSpace(given.SecretAccessKey),
		SessionToken: strings.TrimSpace(given.SessionToken),
	}
	err := onlyFields(".credentials", given, []string{"access_key_id", "secret_access_key", "session_token"})
	switch {
	case err != nil:
	case !accessKeyPattern.MatchString(c.ID):
		err = badCredentials(".access_key_id", "must be an access key's id, such as AKIA…")
	case c.Secret == "":
		err = badCredentials(".secret_access_key", "is required")
	case !awsSecretPattern.MatchString(c.Secret + c.SessionToken):
		err = badCredentials("", "must have only ASCII characters, with no space or line break")
	case strings.HasPrefix(c.ID, "ASIA") && c.SessionToken == "":
		err = badCredentials(".session_token", "is required with a temporary key, whose id starts with ASIA")
	}
	return c, err
}

// forGoogle keeps only what signs. Google's other kinds of file name commands, files and URLs to get a token from.
func (given *Credentials) forGoogle() (c model.Credentials, err error) {
	const field = ".service_account_key"
	if err := onlyFields(".credentials", given, []string{"service_account_key"}); err != nil {
		return c, err
	}
	var file struct {
		Type  string `json:"type"`
		Email string `json:"client_email"`
		KeyID string `json:"private_key_id"`
		Key   string `json:"private_key"`
	}
	text := strings.Trim(string(given.ServiceAccountKey), " \t\r\n\ufeff")
	if json.Unmarshal([]byte(text), &file) != nil || file.Type != "service_account" || file.Email == "" || file.KeyID == "" {
		return c, badCredentials(field, `must be the whole JSON file of a service account's key, whose type is "service_account"`)
	}
	c = model.Credentials{ID: file.Email, KeyID: file.KeyID}
	if blocks := pemBlocks(file.Key, "PRIVATE KEY"); len(blocks) > 0 && len(blocks[0].Bytes) < maxKeyBytes {
		c.Secret = string(pem.EncodeToMemory(blocks[0]))
	}
	if key, err := c.RSAKey(); err != nil || key.N.BitLen() < 2048 || key.N.BitLen() > maxRSABits {
		return c, badCredentials(field, "must have as its private_key an RSA key of 2,048 to 4,096 bits, in PEM form")
	}
	return c, nil
}
