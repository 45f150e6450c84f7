package batch

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/egressshaper/egress-shaper/queue"
)

// A ledger is a line of text with its version and nonce, and then a slot for each row: a byte of
// state and seven of fingerprint. A slot is written in place and never straddles a disk sector.
const (
	ledgerVersion = 1
	ledgerHeading = "shaper progress %d %s"
	headingBytes  = 64
	slotBytes     = 8
	blockSlots    = 1024
)

// state is where a row stands.
type state uint8

const (
	unsent state = iota
	sent         // delivered by Run, or accepted by the shaper of Send
	failed
	repeated // its id and content are those of a job that came before
	sending  // under delivery: at_most_once, a request may be on its way
)

func (s state) finished() bool { return s != unsent && s != sending }

// fingerprint digests what a row would send, and under which id.
func fingerprint(job *queue.Job) uint64 {
	return (job.Fingerprint() ^ xxhash.Sum64String(job.ID)) >> 8
}

// ledger keeps what has become of each row on disk, so a batch of any length takes the same memory.
// One goroutine reads it while another writes.
type ledger struct {
	file  *os.File
	nonce string
	// found is what the ledger held when it was opened, in so many slots. lastSent is its last sent row.
	found           Tally
	slots, lastSent int

	block      []byte
	blockFirst int
}

// openLedger reads a ledger and changes nothing in it. With afresh, it is taken to be empty.
func openLedger(path string, mode int, afresh bool) (*ledger, error) {
	file, err := os.OpenFile(path, mode, 0o600)
	if errors.Is(err, fs.ErrNotExist) && mode == os.O_RDONLY {
		return new(ledger), nil
	} else if err != nil {
		return nil, err
	}
	l := &ledger{file: file}
	if err := l.load(afresh); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return l, nil
}

func (l *ledger) load(afresh bool) error {
	info, err := l.file.Stat()
	if err != nil || info.Size() == 0 {
		return err
	}
	version, nonce := 0, ""
	_, err = fmt.Fscanf(io.NewSectionReader(l.file, 0, headingBytes), ledgerHeading, &version, &nonce)
	switch {
	case version > ledgerVersion:
		return fmt.Errorf("its format is version %d, and this release reads %d: %w", version, ledgerVersion, queue.ErrNewerFormat)
	case afresh:
		return nil
	case err != nil:
		return errors.New("it is damaged; --again starts the batch afresh")
	}
	l.nonce, l.slots = nonce, int(info.Size()-headingBytes)/slotBytes
	for row := 1; row <= l.slots; row++ {
		state, _, err := l.get(row)
		if err != nil {
			return err
		}
		if l.found.add(state); state == sent {
			l.lastSent = row
		}
	}
	return nil
}

// commence starts a new ledger, or else forgets the failures of an old one if they are to be retried.
func (l *ledger) commence(retry bool) error {
	if l.nonce == "" {
		l.nonce = strings.ToLower(rand.Text()[:12])
		if err := l.file.Truncate(0); err != nil {
			return err
		}
		heading := fmt.Sprintf(ledgerHeading, ledgerVersion, l.nonce)
		_, err := l.file.WriteAt(fmt.Appendf(nil, "%-*s\n", headingBytes-1, heading), 0)
		return errors.Join(err, l.file.Sync())
	}
	for row := 1; retry && row <= l.slots; row++ {
		state, _, err := l.get(row)
		if err == nil && state == failed {
			err = l.set(row, unsent, 0)
		}
		if err != nil {
			return err
		}
	}
	l.block = l.block[:0]
	return nil
}

// get returns what an earlier run left for a row.
func (l *ledger) get(row int) (state, uint64, error) {
	if row < 1 || row > l.slots {
		return unsent, 0, nil
	}
	if row < l.blockFirst || row >= l.blockFirst+len(l.block)/slotBytes {
		l.blockFirst = (row-1)/blockSlots*blockSlots + 1
		l.block = append(l.block[:0], make([]byte, min(blockSlots, l.slots-l.blockFirst+1)*slotBytes)...)
		if _, err := l.file.ReadAt(l.block, slotOffset(l.blockFirst)); err != nil {
			return unsent, 0, fmt.Errorf("reading progress: %w", err)
		}
	}
	slot := binary.BigEndian.Uint64(l.block[(row-l.blockFirst)*slotBytes:])
	return state(slot >> 56), slot << 8 >> 8, nil
}

func (l *ledger) set(row int, state state, fingerprint uint64) error {
	var slot [slotBytes]byte
	binary.BigEndian.PutUint64(slot[:], uint64(state)<<56|fingerprint)
	_, err := l.file.WriteAt(slot[:], slotOffset(row))
	return err
}

func slotOffset(row int) int64 { return headingBytes + int64(row-1)*slotBytes }

func (l *ledger) close() error {
	if l.file == nil {
		return nil
	}
	return l.file.Close()
}
