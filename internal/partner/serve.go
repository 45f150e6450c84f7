package partner

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

func (p *Partner) accept(ctx context.Context) {
	for {
		conn, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.serving.Go(func() { p.serve(ctx, conn) })
	}
}

// serve answers one connection. It avoids http.Server so that the judge takes little of the
// processor from the program being judged.
func (p *Partner) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	stamped := &stampedReader{read: stampedRead(conn)}
	in := bufio.NewReader(stamped)
	var out []byte
	for {
		if _, err := in.Peek(1); err != nil {
			return
		}
		at := stamped.last
		req, err := http.ReadRequest(in)
		if err != nil {
			return
		}
		body, err := p.readBody(req)
		if err != nil {
			return
		}
		var reply Reply
		if command, ok := strings.CutPrefix(req.URL.Path, "/_partner/"); ok {
			reply = p.control(command, req.URL.Query())
		} else {
			reply = p.receive(at, req, body)
		}
		if reply.Delay > 0 {
			select {
			case <-time.After(reply.Delay):
			case <-ctx.Done():
				return
			}
		}
		if reply.Drop {
			return
		}
		out = reply.appendWire(out[:0], req.Method)
		if _, err := conn.Write(out); err != nil || req.Close {
			return
		}
	}
}

func (p *Partner) readBody(req *http.Request) ([]byte, error) {
	if p.options.Detail {
		return io.ReadAll(req.Body)
	}
	_, err := io.Copy(io.Discard, req.Body)
	return nil, err
}

func (p *Partner) control(command string, query url.Values) Reply {
	var answer any = "ok"
	switch command {
	case "count":
		answer = p.Count()
	case "log":
		answer = p.Arrivals(query.Get("prefix"))
	case "report":
		rate, _ := strconv.ParseFloat(query.Get("rate"), 64)
		answer = p.Report(query.Get("prefix"), rate)
	case "mode":
		span, _ := time.ParseDuration(query.Get("for"))
		p.Mode(scripted(query), span)
	case "reset":
		p.Reset()
	default:
		return Reply{Status: http.StatusNotFound}
	}
	body, err := json.Marshal(answer)
	if err != nil {
		return Reply{Status: http.StatusInternalServerError, Body: []byte(err.Error())}
	}
	return Reply{Body: append(body, '\n')}
}
