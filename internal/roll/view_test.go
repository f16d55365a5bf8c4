package roll

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"rotator/internal/kops"
)

// surveyLog notes "A" for a survey of all machines, and "m" for one of the masters.
type surveyLog struct {
	Rotation
	strings.Builder
}

func (s *surveyLog) Survey(context.Context) (Roster, error) {
	s.WriteString("A")
	return Roster{Machines: []Machine{{Role: kops.ControlPlane}, {Role: kops.Node}}}, nil
}

func (s *surveyLog) SurveyMasters(context.Context) (Roster, error) {
	s.WriteString("m")
	return Roster{Machines: []Machine{{Role: kops.ControlPlane}}}, nil
}

func TestARollOfTheMastersListsTheNodesLessOften(t *testing.T) {
	for rollsMasters, want := range map[bool]string{true: "AmmmmmAmA", false: "AAAAAAAAA"} {
		synctest.Test(t, func(t *testing.T) {
			log := &surveyLog{}
			r := &Roller{Rotation: log, rollsMasters: rollsMasters}
			for second := range 16 {
				if failedWrite := second == 15; failedWrite {
					r.forgetCloud()
				}
				if err := r.survey(t.Context()); err != nil || len(r.roster.Machines) != 2 {
					t.Fatalf("it knows %d machines: %v", len(r.roster.Machines), err)
				}
				time.Sleep(time.Second)
			}
			if log.String() != want {
				t.Errorf("it made the surveys %s, want %s", log, want)
			}
		})
	}
}
