package text

import (
	"io"
	"os"

	"golang.org/x/term"
)

const (
	usualWidth = 80
	leastWidth = 20
)

// Screen is what is known about the place that output goes to.
type Screen struct {
	Terminal bool // it can redraw lines
	Color    bool
	Width    int
}

// ScreenOf looks at a writer, TERM and NO_COLOR.
func ScreenOf(w io.Writer) Screen {
	file, isFile := w.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return Screen{Width: usualWidth}
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil || width < leastWidth {
		width = usualWidth
	}
	return Screen{Terminal: true, Color: os.Getenv("NO_COLOR") == "", Width: width}
}

// Tone is an emphasis. It never carries a meaning that the words lack.
type Tone string

// The tones, as ANSI graphic renditions.
const (
	Normal  Tone = ""
	Strong  Tone = "1"
	Faint   Tone = "2"
	Bad     Tone = "31"
	Good    Tone = "32"
	Caution Tone = "33"
)

// Paint gives a line a tone, if the screen has colours.
func (s Screen) Paint(tone Tone, line string) string {
	if !s.Color || tone == Normal || line == "" {
		return line
	}
	return "\x1b[" + string(tone) + "m" + line + "\x1b[0m"
}
