// Command rotator replaces the credentials of a kOps cluster on AWS.
package main

import (
	"os"

	"rotator/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:], os.Stdout, os.Stderr))
}
