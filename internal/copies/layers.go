package copies

import (
	"encoding/base64"
	"encoding/hex"
)

const (
	// deepest is how often base64 is undone. A kubeconfig in base64 takes three: itself, its field, and the PEM.
	deepest = 4
	// shortestRun is 12 bytes in base64, fewer than any credential has.
	shortestRun = 16
)

// What a byte is in a run of base64, if it is not a digit.
const (
	foreign = iota
	space
	escape
)

// digits maps each digit of either base64 alphabet to the standard one, and every other byte to its kind.
var digits = func() (table [256]byte) {
	for _, digit := range []byte("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/") {
		table[digit] = digit
	}
	table['-'], table['_'] = '+', '/'
	table[' '], table['\t'], table['\r'], table['\n'] = space, space, space, space
	table['\\'], table['%'] = escape, escape
	return table
}()

// layers undoes base64, and keeps its buffers from one value to the next.
type layers [deepest]struct{ run, decoded []byte }

// peel visits data and whatever its runs of base64 decode to. Most of that is noise: the words
// before a run cannot be told from it, so each is decoded from all four places where it may start.
func (l *layers) peel(data []byte, depth int, visit func([]byte)) {
	visit(data)
	if depth == deepest {
		return
	}
	buffers := &l[depth]
	for data = skipToRun(data); len(data) > 0; data = skipToRun(data) {
		buffers.run, data = cutRun(buffers.run[:0], data)
		for start := 0; start < 4 && len(buffers.run)-start >= shortestRun; start++ {
			encoded := buffers.run[start:]
			if len(encoded)%4 == 1 { // a lone digit holds no byte
				encoded = encoded[:len(encoded)-1]
			}
			buffers.decoded, _ = base64.RawStdEncoding.AppendDecode(buffers.decoded[:0], encoded) // it holds only digits
			l.peel(buffers.decoded, depth+1, visit)
		}
	}
}

// skipToRun looks backwards from where a run would end, and so leaps over most of what is not text.
func skipToRun(data []byte) []byte {
	for len(data) >= shortestRun {
		i := shortestRun - 1
		for i >= 0 && digits[data[i]] != foreign {
			i--
		}
		if i < 0 {
			return data
		}
		data = data[i+1:]
	}
	return nil
}

// cutRun appends the digits with which data begins, across line ends, indentation and escapes.
func cutRun(run, data []byte) (digitsOnly, rest []byte) {
	for i := 0; i < len(data); i++ {
		digit := digits[data[i]]
		if digit == escape {
			meant, length := unescape(data[i:])
			digit, i = digits[meant], i+length-1
		}
		switch digit {
		case foreign:
			return run, data[i+1:]
		case space, escape:
		default:
			run = append(run, digit)
		}
	}
	return run, nil
}

// unescape reads an escape of JSON, YAML or a URL. A backslash before anything
// else counts as a space, which undoes JSON inside JSON to any depth.
func unescape(text []byte) (meant byte, length int) {
	var code [1]byte
	isHex := func(from int) bool {
		if len(text) < from+2 {
			return false
		}
		_, err := hex.Decode(code[:], text[from:from+2])
		return err == nil
	}
	switch {
	case text[0] == '%' && isHex(1):
		return code[0], len("%2B")
	case text[0] == '%' || len(text) == 1:
	case text[1] == 'n' || text[1] == 'r' || text[1] == 't':
		return ' ', len(`\n`)
	case text[1] == 'u' && isHex(4):
		return code[0], len(`\u002b`)
	}
	return ' ', 1
}
