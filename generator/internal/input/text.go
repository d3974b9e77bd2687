// Package input reads YAML and JSON strictly, in the forms people save them,
// and remembers the line of every field.
package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/flux-shardgen/shardgen/generator/problem"
)

// ReadFile is Read for a path.
func ReadFile(path string, limit int) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", Unreadable(path, err)
	}
	defer f.Close()
	return Read(path, f, limit)
}

// Read returns the content of r as UTF-8 with LF line ends. It refuses more
// than limit bytes.
func Read(name string, r io.Reader, limit int) (string, error) {
	at := problem.Position{File: name}
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil {
		return "", Unreadable(name, err)
	}
	if len(data) > limit {
		return "", TooLarge(name, limit)
	}
	if order, ok := utf16Order(data); ok {
		if len(data)%2 != 0 {
			return "", problem.New(at, "the UTF-16 text ends in the middle of a character", "the file was cut short: save it again")
		}
		if data, err = unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data); err != nil {
			return "", Unreadable(name, err)
		}
	}
	text := strings.TrimPrefix(string(data), byteOrderMark)
	text = strings.ReplaceAll(text, "\r\n", "\n")
	text = strings.ReplaceAll(text, "\r", "\n")
	// Files that were joined with cat each bring their own mark.
	text = strings.ReplaceAll(text, "\n"+byteOrderMark, "\n")

	for line := range strings.Lines(text) {
		at.Line++
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return "", problem.New(at, "this line is neither UTF-8 nor UTF-16 text", "save the file as UTF-8")
		}
	}
	return text, nil
}

const byteOrderMark = "\uFEFF"

// utf16Order recognises UTF-16 by its byte order mark or, as YAML allows, by
// the zero half of a leading ASCII character.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	switch {
	case len(data) < 2:
		return unicode.BigEndian, false
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}), data[0] != 0 && data[1] == 0:
		return unicode.LittleEndian, true
	default:
		return unicode.BigEndian, bytes.HasPrefix(data, []byte{0xFE, 0xFF}) || data[0] == 0 && data[1] != 0
	}
}

// Unreadable refuses an input that could not be opened or read.
func Unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return problem.New(problem.Position{File: name}, "cannot be read: "+err.Error(), "check the path and its permissions")
}

// TooLarge refuses an input that is over its size limit.
func TooLarge(name string, limit int) error {
	return problem.New(problem.Position{File: name},
		fmt.Sprintf("is larger than the limit of %d MiB", limit>>20), "check that it is the right input, and leave out what is not Flux")
}
