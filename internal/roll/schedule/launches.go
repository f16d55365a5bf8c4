package schedule

import (
	"fmt"
	"time"
)

// launchDelay is how long a group may take to answer a detach before rotator asks why.
const launchDelay = 30 * time.Second

// launchWait is a group that is short of instances.
type launchWait struct {
	lastLaunch time.Time // by the cloud's clock
	askAt      time.Time
	failure    string
}

// overdueLaunches lists the groups that are short of instances and have launched none for a while.
func (r *Round) overdueLaunches() (groups []string) {
	for _, g := range r.pools {
		if g.left || g.attached >= g.Desired {
			delete(r.launches, g.Name)
			continue
		}
		short, known := r.launches[g.Name]
		if !known || g.lastLaunch.After(short.lastLaunch) {
			short.lastLaunch, short.askAt = g.lastLaunch, r.Now.Add(launchDelay)
			r.launches[g.Name] = short
		} else if r.Now.After(short.askAt) {
			groups = append(groups, g.Name)
		}
	}
	return groups
}

// findStarved notes the groups for which EC2 has no capacity, and warns of each once.
func (r *Round) findStarved(failures map[string]string) (warnings []string) {
	for _, g := range r.pools {
		short := r.launches[g.Name]
		if failure, asked := failures[g.Name]; asked {
			if failure != "" && short.failure == "" {
				warnings = append(warnings, fmt.Sprintf("narrowing the surge: EC2 cannot launch for %s: %s", g.InstanceGroup, failure))
			}
			short.failure, short.askAt = failure, r.Now.Add(launchDelay)
			r.launches[g.Name] = short
		}
		g.starved = short.failure != ""
	}
	return warnings
}
