package envelope

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Parse fills h from the element's header and returns its payload. For a bare
// element it leaves h zero. With an error, it leaves h zero and returns the
// whole element. Unknown fields are skipped, so that versions can add some.
func Parse(element string, h *Header) (payload string, err error) {
	*h = Header{}
	rest, current := strings.CutPrefix(element, version)
	if !current {
		if strings.HasPrefix(element, magic) {
			return element, errors.New("unknown header version: a newer redisbus may have written it")
		}
		return element, nil
	}
	line, payload, ended := strings.Cut(rest, "\n")
	if !ended {
		return element, errors.New("corrupt header: the line does not end")
	}
	if err := h.parseLine(line); err != nil {
		*h = Header{}
		return element, fmt.Errorf("corrupt header: %w", err)
	}
	return payload, nil
}

func (h *Header) parseLine(line string) (err error) {
	id, line, _ := strings.Cut(line, " ")
	if h.ID, err = unescape(id); err != nil || id == "" {
		return errors.New("bad ID")
	}
	sentAt, line, more := strings.Cut(line, " ")
	if h.SentAt, err = parseTime(sentAt); err != nil {
		return errors.New("bad time")
	}
	for more {
		var field string
		field, line, more = strings.Cut(line, " ")
		name, value, ok := strings.Cut(field, "=")
		if !ok || h.parseField(name, value) != nil {
			return fmt.Errorf("bad field %.40q", name)
		}
	}
	return nil
}

func (h *Header) parseField(name, value string) (err error) {
	switch name {
	case "key":
		h.Key, err = unescape(value)
	case "delay":
		h.Delay, err = parseDuration(value)
	case "due":
		h.Due, err = parseTime(value)
	case "unique":
		h.Unique, err = parseDuration(value)
	case "shared":
		h.Shared = true
	case "tries":
		h.Tries, err = parseCount(value)
	case "crashes":
		h.Crashes, err = parseCount(value)
	case "error":
		h.Error, err = unescape(value)
	default:
		if name, ok := strings.CutPrefix(name, "h."); ok {
			return h.parseUserHeader(name, value)
		}
	}
	return err
}

func (h *Header) parseUserHeader(name, value string) (err error) {
	if name, err = unescape(name); err != nil {
		return err
	}
	if h.Headers == nil {
		h.Headers = map[string]string{}
	}
	h.Headers[name], err = unescape(value)
	return err
}

// unescape copies its result, so that keeping an ID does not keep its payload.
func unescape(s string) (string, error) {
	return url.QueryUnescape(strings.Clone(s))
}

func parseCount(s string) (int, error) {
	n, err := strconv.ParseUint(s, 10, 30)
	return int(n), err
}

func parseDuration(s string) (time.Duration, error) {
	const longest = uint64(1<<63-1) / uint64(time.Millisecond)
	ms, err := strconv.ParseUint(s, 10, 53)
	return time.Duration(min(ms, longest)) * time.Millisecond, err
}

func parseTime(s string) (time.Time, error) {
	ms, err := strconv.ParseUint(s, 10, 53) // what a Lua number holds exactly
	if ms == 0 || err != nil {
		return time.Time{}, err
	}
	return time.UnixMilli(int64(ms)), nil
}
