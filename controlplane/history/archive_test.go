package history

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hooklane/controlplane/internal/bucket"
	"hooklane/internal/model"
	"hooklane/internal/testutil/need"
	"hooklane/internal/testutil/s3test"
)

func openArchive(t *testing.T, url string) *Archive {
	a, err := OpenArchive(url)
	must(t, err)
	return a
}

func (f *fixture) archiveAt(now time.Time, url string) {
	must(f.t, f.NewArchiver(openArchive(f.t.(*testing.T), url)).Run(f.t.Context(), now, func(int) {}))
}

func restored(t *testing.T, url string) *History {
	h := open(t, configOf(t, "sqlite"))
	_, err := h.CopyFrom(t.Context(), copyOf(openArchive(t, url)))
	must(t, err)
	return h
}

func TestEveryStoreComesBackFromItsArchive(t *testing.T) {
	for _, store := range storeNames() {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			f, url := newFixture(t, open(t, configOf(t, store))), "file://"+t.TempDir()
			f.fillDays(30)
			want := f.everything(f.History)
			f.readAt(f.now)
			f.publish("today", f.now)
			f.flush()
			f.archiveAt(f.now, url)
			same(t, "the finished days", f.everything(restored(t, url)), want...)
		})
	}
}

func TestADayComesBackWithHowItsDeliveriesEndedLater(t *testing.T) {
	for _, store := range storeNames() {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			f, url := newFixture(t, open(t, configOf(t, store))), "file://"+t.TempDir()
			first := f.now.Add(-12 * day).Truncate(day)
			routed := first.Add(23 * time.Hour)
			for i, code := range []int{500, 500, 200} {
				at := routed.Add(time.Duration(i) * 40 * time.Minute)
				f.readAt(at)
				o := f.attempt("e", i+1, code, at)
				o.EventTime, o.Routed = model.MillisOf(routed), model.MillisOf(routed)
				f.report(o)
				f.flush()
			}
			f.archiveAt(f.now, url)
			for _, from := range []Origin{openArchive(t, url), f.History} {
				to, job := open(t, configOf(t, "sqlite")), copyOf(from)
				job.Since, job.Until = first, first.Add(day)
				_, err := to.CopyFrom(t.Context(), job)
				must(t, err)
				d, err := to.Delivery(t.Context(), model.DeliveryID(f.tenant, "e", f.endpoint))
				must(t, err)
				same(t, "its status", []model.DeliveryStatus{d.Status}, model.DeliveryDelivered)
			}
		})
	}
}

func TestAnArchiveInS3(t *testing.T) {
	t.Parallel()
	f, url := newFixture(t, open(t, configOf(t, "sqlite"))), s3test.URL(t, "hook lane/é")
	f.fillDays(30)
	f.archiveAt(f.now, url)
	same(t, "the copy", f.everything(restored(t, url)), f.everything(f.History)...)

	wrong := openArchive(t, strings.Replace(url, s3test.Secret, "hunter2", 1))
	if err := f.NewArchiver(wrong).Run(t.Context(), f.now, func(int) {}); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("with a wrong secret: %v", err)
	}
}

func TestDuckDBQueriesAnArchive(t *testing.T) {
	if _, err := exec.LookPath("duckdb"); err != nil {
		need.Missing(t, `this test needs duckdb; run: eval "$(deploy/dev/tools)"`)
	}
	f, dir := newFixture(t, open(t, configOf(t, "sqlite"))), t.TempDir()
	f.fillDays(30)
	f.archiveAt(f.now, "file://"+dir)
	duckdb := exec.Command("duckdb", "-no-init", "-csv", "-noheader", "-c", `
		SET autoinstall_known_extensions = false;
		SELECT date, count(*), count(*) FILTER (status = 'failed'), min(snippet) = 'é' || chr(9) || '''', min(epoch_us(a.at_us))
		FROM 'attempts/*/*.parquet' a GROUP BY date ORDER BY date LIMIT 1;
		SELECT count(*) FROM 'events/*/*.parquet' e JOIN 'deliveries/*/*.parquet' d ON d.event_id = e.id WHERE resource_id = '1';
		SELECT count(*), count(*) FILTER (contains(sealed::VARCHAR, '"data"')) FROM 'payloads/*/*.parquet'`)
	duckdb.Dir = dir
	out, err := duckdb.CombinedOutput()
	first := f.now.Add(-4 * day).Truncate(day)
	want := fmt.Sprintf("%s,8,4,true,%d\n8\n30,0\n", dateOf(first.UnixMicro()), first.Add(2*time.Second).UnixMicro())
	if err != nil || string(out) != want {
		t.Errorf("got %s, %v; want %s", out, err, want)
	}
}

func TestADayIsWrittenAgainOnlyWhereItHasChanged(t *testing.T) {
	f, dir := newFixture(t, open(t, configOf(t, "sqlite"))), t.TempDir()
	f.fillDays(30)
	f.archiveAt(f.now, "file://"+dir)
	first := f.now.Add(-4 * day).Truncate(day)
	written := func(of *table) os.FileInfo {
		info, err := os.Stat(filepath.Join(dir, fileName(of, first.UnixMicro(), 0)))
		must(t, err)
		return info
	}
	eventsBefore, deliveriesBefore := written(events), written(deliveries)

	f.readAt(f.now)
	retry := f.attempt("e1", 2, 200, first.Add(23*time.Hour))
	retry.EventTime = model.MillisOf(first.Add(2 * time.Second))
	f.report(retry)
	f.flush()
	f.archiveAt(f.now.Add(day), "file://"+dir)
	same(t, "untouched a day later", []bool{os.SameFile(deliveriesBefore, written(deliveries))}, true)
	f.archiveAt(f.now.Add(7*day), "file://"+dir)
	same(t, "untouched a week later", []bool{os.SameFile(eventsBefore, written(events)), os.SameFile(deliveriesBefore, written(deliveries))}, true, false)
	same(t, "the copy", f.everything(restored(t, "file://"+dir)), f.everything(f.History)...)
}

// failingBucket fails every third Put.
type failingBucket struct {
	bucket.Bucket
	puts *int
}

func (b failingBucket) Put(ctx context.Context, name string, content []byte) error {
	if *b.puts++; *b.puts > 0 && *b.puts%3 == 0 {
		return errPlanted
	}
	return b.Bucket.Put(ctx, name, content)
}

func TestArchivingGoesOnAfterEachFailure(t *testing.T) {
	f, url := newFixture(t, open(t, configOf(t, "sqlite"))), "file://"+t.TempDir()
	f.fillDays(30)
	var puts, failures, waiting int
	for {
		to := openArchive(t, url)
		to.bucket = failingBucket{to.bucket, &puts}
		err := f.NewArchiver(to).Run(t.Context(), f.now, func(days int) { waiting = days })
		if !errors.Is(err, errPlanted) {
			must(t, err)
			break
		}
		if failures++; failures == 1 {
			same(t, "days that wait", []int{waiting}, 3)
			if _, err := f.CopyFrom(t.Context(), copyOf(openArchive(t, url))); err == nil || !strings.Contains(err.Error(), "only a part of") {
				t.Errorf("a copy of an unfinished day: %v", err)
			}
		}
	}
	same(t, "days that wait in the end", []int{waiting}, 0)
	same(t, "the copy", f.everything(restored(t, url)), f.everything(f.History)...)
}

func TestALargeTableIsArchivedInSeveralFiles(t *testing.T) {
	f, dir, at := newFixture(t, open(t, configOf(t, "sqlite"))), t.TempDir(), time.Now().Add(-3*day).UnixMicro()
	rows := batch{events: {&Event{Place: model.Place{At: at, ID: "e"}}}}
	for i := range 3 {
		rows[payloads] = append(rows[payloads], &payload{Place: model.Place{At: at, ID: fmt.Sprint(i)}, sealed: make([]byte, bytesPerDump)})
	}
	must(t, f.insert(t.Context(), rows))
	f.archiveAt(f.now, "file://"+dir)
	files, err := filepath.Glob(dir + "/payloads/*/*.parquet")
	must(t, err)
	copied, err := open(t, configOf(t, "sqlite")).CopyFrom(t.Context(), copyOf(openArchive(t, "file://"+dir)))
	must(t, err)
	same(t, "files, and rows", []int{len(files), int(copied.Stored)}, 2, 4)

	t.Run("and begun anew if the history has moved in between", func(t *testing.T) {
		moved, url := newFixture(t, open(t, configOf(t, "clickhouse"))), "file://"+t.TempDir()
		must(t, moved.insert(t.Context(), rows))
		to, puts := openArchive(t, url), -2 // the fifth fails, which is the second file of payloads
		to.bucket = failingBucket{to.bucket, &puts}
		wantError(t, f.NewArchiver(to).Run(t.Context(), f.now, func(int) {}), "payloads: "+errPlanted.Error())
		moved.archiveAt(f.now, url)
		copied, err := open(t, configOf(t, "sqlite")).CopyFrom(t.Context(), copyOf(openArchive(t, url)))
		must(t, err)
		same(t, "rows", []int64{copied.Stored}, 4)
	})
}
