package child

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

const (
	relayedLines = 10_000 // of one run; of the rest only the closing ones are passed on
	closingLines = 20
)

var (
	colour    = regexp.MustCompile(`\x1b\[[0-9;]*m`)
	tokenLike = regexp.MustCompile(`eyJ[\w-]+\.[\w-]+\.[\w-]*`)
	// cutWord is what is left of a word at the end of a line that was cut. It may be too short to look like a key.
	cutWord = regexp.MustCompile(`[\w+/.=-]*$`)

	pemBegin, pemEnd = []byte("-----BEGIN "), []byte("-----END ")
)

// Relay passes on a script's lines, less whatever could be a key: a hook's job is to handle
// credentials. It reads to the end, so that the script never blocks, in constant memory.
func Relay(output io.Reader, pass func(line string)) {
	lines := lineReader{Reader: bufio.NewReader(output)}
	var closing [closingLines][]byte
	count := 0
	for more := true; more; {
		hidden := lines.insidePEM
		var line []byte
		line, more = lines.next()
		if hidden || len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		if count < relayedLines {
			pass(presentable(line))
		} else {
			closing[count%closingLines] = append(closing[count%closingLines][:0], line...)
		}
		count++
	}
	first := max(relayedLines, count-closingLines)
	if first > relayedLines {
		pass(fmt.Sprintf("[%d lines left out]", first-relayedLines))
	}
	for i := first; i < count; i++ {
		pass(presentable(closing[i%closingLines]))
	}
}

func presentable(raw []byte) string {
	line := string(raw)
	if len(line) > longestLine {
		line = strings.ToValidUTF8(cutWord.ReplaceAllString(line[:longestLine], ""), "") + " [cut]"
	}
	return WithoutKeys(strings.TrimSpace(tokenLike.ReplaceAllString(colour.ReplaceAllString(line, ""), "[withheld]")))
}

// lineReader keeps the start of each line, and follows PEM blocks through all of it.
type lineReader struct {
	*bufio.Reader
	insidePEM    bool
	line, window []byte
}

// next returns a line that is valid until the next call. One that is too long has a byte more than longestLine.
func (r *lineReader) next() (line []byte, more bool) {
	r.line, r.window = r.line[:0], r.window[:0]
	for {
		piece, err := r.ReadSlice('\n')
		r.line = append(r.line, piece[:min(len(piece), longestLine+1-len(r.line))]...)
		// A marker may straddle two pieces. Of those on a line, the last decides.
		r.window = append(append(r.window[:0], r.window[max(0, len(r.window)-len(pemBegin)):]...), piece...)
		if bytes.Contains(r.window, pemBegin) || bytes.Contains(r.window, pemEnd) {
			r.insidePEM = bytes.LastIndex(r.window, pemBegin) > bytes.LastIndex(r.window, pemEnd)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return r.line, err == nil
		}
	}
}
