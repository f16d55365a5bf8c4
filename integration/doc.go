// Package integration runs the built rotator against the lab.
package integration
