package controller

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"rotator/internal/reload/workload"
)

func TestPlacesAreCappedAndGoInTurn(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var line []workload.ID // those that were refused, in that order
		r := &rollouts{limit: 1 + random.IntN(3), holders: map[workload.ID]bool{}}
		r.wake = func(id workload.ID) {
			if len(line) == 0 || line[0] != id {
				t.Fatalf("seed %d: %s was woken, and the line is %v", seed, id, line)
			}
			line = line[1:]
		}
		for range 100 {
			id := workload.ID{Name: strconv.Itoa(random.IntN(8))}
			if random.IntN(2) == 0 {
				line = slices.DeleteFunc(line, func(other workload.ID) bool { return other == id })
				r.release(id)
			} else if !r.acquire(id) && !slices.Contains(line, id) {
				line = append(line, id)
			}
			if len(r.holders) > r.limit || len(line) > 0 && len(r.holders) < r.limit {
				t.Fatalf("seed %d: %d of %d places are taken, and %d wait", seed, len(r.holders), r.limit, len(line))
			}
		}
	}
}

func TestAnAdoptedDeliveryCountsPastTheCap(t *testing.T) {
	first, second, third := workload.ID{Name: "1"}, workload.ID{Name: "2"}, workload.ID{Name: "3"}
	r := &rollouts{limit: 1, holders: map[workload.ID]bool{}, wake: func(workload.ID) {}}
	r.adopt(first)
	r.adopt(second)
	if r.release(first); r.acquire(third) {
		t.Error("a third began beside the second")
	}
	if r.release(second); !r.acquire(third) {
		t.Error("the third has no place once both have ended")
	}
}
