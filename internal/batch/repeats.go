package batch

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
)

// An id's record is its digest, the row's fingerprint, and the row and line numbers.
const (
	digestBytes = 16
	idBytes     = digestBytes + 8 + 4 + 4
	idShards    = 128
	shardBytes  = 1024 * idBytes
)

// idIndex finds repeated ids without holding them all. It deals them into shards, which overflow
// to temporary files, and then looks through one shard at a time.
type idIndex struct {
	shards [idShards]struct {
		recent []byte
		older  *os.File
	}
}

func (x *idIndex) add(t task) (err error) {
	sum := sha256.Sum256([]byte(t.id))
	shard := &x.shards[sum[digestBytes]%idShards]
	record := binary.BigEndian.AppendUint64(append(shard.recent, sum[:digestBytes]...), t.fingerprint)
	shard.recent = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(record, uint32(t.row)), uint32(t.line))
	if len(shard.recent) < shardBytes {
		return nil
	}
	if shard.older == nil {
		if shard.older, err = os.CreateTemp("", "shaper-ids"); err != nil {
			return fmt.Errorf("checking ids: %w", err)
		}
		_ = os.Remove(shard.older.Name()) // so that a kill leaves nothing; Windows waits for close
	}
	if _, err := shard.older.Write(shard.recent); err != nil {
		return fmt.Errorf("checking ids: %w", err)
	}
	shard.recent = shard.recent[:0]
	return nil
}

// eachRepeat visits the rows whose id an earlier row has, in no order.
func (x *idIndex) eachRepeat(visit func(row, line, firstLine int, same bool)) error {
	type first struct {
		fingerprint uint64
		line        int
	}
	seen, records := map[[digestBytes]byte]first{}, bufio.NewReader(nil)
	for _, shard := range x.shards {
		clear(seen)
		var from io.Reader = bytes.NewReader(shard.recent)
		if shard.older != nil {
			from = io.MultiReader(io.NewSectionReader(shard.older, 0, 1<<62), from)
		}
		records.Reset(from)
		for record := make([]byte, idBytes); ; {
			if _, err := io.ReadFull(records, record); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return fmt.Errorf("checking ids: %w", err)
			}
			id, rest := [digestBytes]byte(record), record[digestBytes:]
			this := first{binary.BigEndian.Uint64(rest), int(binary.BigEndian.Uint32(rest[12:]))}
			if earlier, ok := seen[id]; ok {
				visit(int(binary.BigEndian.Uint32(rest[8:])), this.line, earlier.line, this.fingerprint == earlier.fingerprint)
			} else {
				seen[id] = this
			}
		}
	}
	return nil
}

func (x *idIndex) close() {
	for _, shard := range x.shards {
		if shard.older != nil {
			shard.older.Close()
			os.Remove(shard.older.Name())
		}
	}
}

// bitset is a set of row numbers.
type bitset []uint64

func (b *bitset) add(row int) {
	for len(*b) <= row/64 {
		*b = append(*b, 0)
	}
	(*b)[row/64] |= 1 << (row % 64)
}

func (b bitset) has(row int) bool { return row/64 < len(b) && b[row/64]&(1<<(row%64)) != 0 }
