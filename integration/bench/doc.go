// Package bench measures rotations on the lab. docs/performance.md has the method and the figures.
package bench
