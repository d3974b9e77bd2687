// Package simulation drives whole runs through seeded random histories, on a
// model of a cluster, and checks the rules of docs/architecture.md at every step.
// It is all tests: -histories says how many to run, and -seed repeats one with its trace.
package simulation
