package text

import (
	"bytes"
	"encoding/base64"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func readKey(input string) ([]byte, error) {
	data, err := Read(strings.NewReader(input), 1000)
	if err != nil {
		return nil, err
	}
	return Key(data)
}

func TestKeyAsPeopleSaveIt(t *testing.T) {
	want := bytes.Repeat([]byte{0xfb, 0xff, 0x01, 0x7e}, 16)
	clean := base64.StdEncoding.EncodeToString(want)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean + "\r\n")
	for name, input := range map[string]string{
		"clean":             clean,
		"trailing_newline":  clean + "\n",
		"crlf":              clean + "\r\n\r\n",
		"bom":               "\ufeff" + clean,
		"utf16":             utf16,
		"indented":          "  " + clean + " \t",
		"folded_by_base64":  clean[:76] + "\n" + clean[76:] + "\n",
		"folded_by_openssl": clean[:64] + "\r\n" + clean[64:],
		"url_unpadded":      base64.RawURLEncoding.EncodeToString(want),
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := readKey(input); err != nil || !bytes.Equal(got, want) {
				t.Errorf("got %x, %v", got, err)
			}
		})
	}
}

func TestKeyRefuses(t *testing.T) {
	key24 := base64.StdEncoding.EncodeToString([]byte("twenty-four bytes of key"))
	for name, tc := range map[string]struct{ input, want string }{
		"nothing":     {" \n", "empty"},
		"padding":     {"==", "padding"},
		"two_keys":    {key24 + "\n" + key24, "several"},
		"hexadecimal": {"000102030405060708090a0b0c0d0e0f\n", "hexadecimal"},
		"other_text":  {"vault:v1:abcd", "not base64"},
		"too_long":    {strings.Repeat("A", 1001), "limit of 1000"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := readKey(tc.input); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, want %q", err, tc.want)
			}
		})
	}
}

func FuzzBase64(f *testing.F) {
	for _, seed := range []string{"", "=", "QQ==", "QQ", "-_-_", "QUJD\nQUJD", "\xff\xfeQ\x00Q\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		if got, err := readKey(string(input)); err == nil && len(got) == 0 {
			t.Error("accepted an empty key")
		}
		got, err := Base64([]byte(base64.StdEncoding.EncodeToString(input)))
		if len(input) > 0 && (err != nil || !bytes.Equal(got, input)) {
			t.Errorf("round trip gave %x, %v", got, err)
		}
	})
}
