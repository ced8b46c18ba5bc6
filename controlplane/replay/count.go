package replay

import (
	"context"
	"encoding/json"
	"time"

	"hooklane/controlplane/store"
	"hooklane/internal/model"
)

// countTime is how long each step counts, which keeps the count well ahead of the sending.
const countTime = 300 * time.Millisecond

// count tells how far a job for one endpoint has come, in events. It is stored.
// The window's clock would not: its events may all lie in one minute.
type count struct {
	After  model.Place `json:"after,omitzero"` // the counting has come this far
	Done   bool        `json:"done,omitempty"`
	Total  int64       `json:"total,omitempty"`  // the events that the job wants
	Passed int64       `json:"passed,omitempty"` // of them, those that it has dealt with
}

// countAhead goes on counting. from is where the sending has come to.
func (c *count) countAhead(ctx context.Context, sel *selection, from model.Place) error {
	if !c.Done && from.Compare(c.After) > 0 { // the sending has caught up, or began before there was a count
		c.After, c.Total = from, c.Passed
	}
	for end := time.Now().Add(countTime); !c.Done && time.Now().Before(end); {
		found, through, err := sel.next(ctx, sel.span(sel.ReplayRequest).Past(c.After))
		if err != nil {
			return err
		}
		for i := range found {
			if found[i].wanted {
				c.Total++
			}
		}
		c.Done = through == nil
		if !c.Done {
			c.After = *through
		}
	}
	return nil
}

// Progress says how far a job has come.
type Progress struct {
	// Share is of its events or, across endpoints, of its parts so far. It is zero until the events are counted.
	Share float64
	Total *int64 // nil until then, and across endpoints
}

// ProgressOf returns a job's progress. Only a job that is completed has a share of 1.
func ProgressOf(job *store.Replay) (p Progress) {
	var st state
	_ = json.Unmarshal([]byte(job.State), &st) // a job whose state is damaged says so in its message
	done, all := st.Count.Passed, max(st.Count.Total, st.Count.Passed)
	var ofRunningParts float64
	switch {
	case job.Endpoint == "":
		done, all = int64(job.Parts-job.PartsRunning), int64(job.Parts)
		for i := range job.SomeRunning {
			ofRunningParts += ProgressOf(&job.SomeRunning[i]).Share
		}
	case job.Status == store.JobCompleted:
		p.Total = &done // the lane may have delivered some by itself since they were counted
	case st.Count.Done:
		p.Total = &all
	default:
		return p
	}
	const nearlyAll = 0.999
	p.Share = min((float64(done)+ofRunningParts)/float64(max(all, 1)), nearlyAll)
	if job.Status == store.JobCompleted {
		p.Share = 1
	}
	return p
}

// Queued returns how many deliveries that a job for one endpoint has sent may still wait for their first attempt.
func (s *Service) Queued(ctx context.Context, job *store.Replay) (n int64, _ error) {
	var st state
	if err := json.Unmarshal([]byte(job.State), &st); err != nil {
		return 0, err
	}
	err := s.dropPassedMarks(ctx, &st.pace)
	for _, m := range st.Marks {
		n += m.Sent
	}
	return n, err
}
