package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/flux-shardgen/shardgen/generator/internal/input"
)

// Count is a number of shards, or auto.
type Count struct {
	N    int
	Auto bool
}

// UnmarshalJSON reads a whole number, quoted or not, or "auto".
func (c *Count) UnmarshalJSON(data []byte) error {
	text := strings.Trim(string(data), `"`)
	if text == "auto" {
		*c = Count{Auto: true}
		return nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return input.ValueError{Message: fmt.Sprintf("%q is not a number of shards", text), Remedy: "write a whole number from 0 up, or auto"}
	}
	*c = Count{N: n}
	return nil
}

// MarshalJSON writes what UnmarshalJSON reads.
func (c Count) MarshalJSON() ([]byte, error) {
	if c.Auto {
		return json.Marshal("auto")
	}
	return json.Marshal(c.N)
}

// Duration is a whole number of seconds, written with a unit: 30s, 5m, 1h30m.
type Duration time.Duration

// maxDuration keeps every sum of durations far inside Kubernetes' int32 seconds.
const maxDuration = 30 * 24 * time.Hour

// UnmarshalJSON refuses a bare number, whose unit could only be guessed.
func (d *Duration) UnmarshalJSON(data []byte) error {
	text := strings.Trim(string(data), `"`)
	parsed, err := time.ParseDuration(text)
	refuse := func(what, remedy string) error {
		return input.ValueError{Message: fmt.Sprintf("%q %s", text, what), Remedy: remedy}
	}
	switch seconds, notNumber := strconv.Atoi(text); {
	case notNumber == nil && seconds > 0 && seconds%60 == 0:
		return refuse("has no unit", fmt.Sprintf("write %ds or %dm", seconds, seconds/60))
	case notNumber == nil && seconds > 0:
		return refuse("has no unit", fmt.Sprintf("write %ds", seconds))
	case err != nil && text != "" && strings.Trim(text, "0123456789.") == "":
		return refuse("has no unit", "write it as 30s, 5m or 1h30m")
	case err != nil:
		return refuse("is not a duration", "write it as 30s, 5m or 1h30m")
	case parsed < time.Second || parsed > maxDuration || parsed%time.Second != 0:
		return refuse("is out of range", "write whole seconds, from 1s to 720h")
	}
	*d = Duration(parsed)
	return nil
}

// MarshalJSON writes what UnmarshalJSON reads.
func (d Duration) MarshalJSON() ([]byte, error) { return json.Marshal(time.Duration(d).String()) }

// Seconds returns the duration as Kubernetes counts it.
func (d Duration) Seconds() int32 { return int32(time.Duration(d) / time.Second) }

// Deadline is a duration, or never.
type Deadline struct {
	After Duration
	Never bool
}

// UnmarshalJSON reads what a Duration does, or "never".
func (d *Deadline) UnmarshalJSON(data []byte) error {
	if d.Never = strings.EqualFold(string(data), `"never"`); d.Never {
		return nil
	}
	err := d.After.UnmarshalJSON(data)
	if refusal, refused := errors.AsType[input.ValueError](err); refused {
		refusal.Remedy += ", or never"
		return refusal
	}
	return err
}

// MarshalJSON writes what UnmarshalJSON reads.
func (d Deadline) MarshalJSON() ([]byte, error) {
	if d.Never {
		return json.Marshal("never")
	}
	return d.After.MarshalJSON()
}
