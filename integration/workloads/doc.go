// Package workloads tests and measures `rotator controller`, `consumers` and
// `sync` against a lab's real API server and controller manager.
package workloads
