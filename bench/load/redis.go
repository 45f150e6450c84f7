package load

import (
	"context"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// RedisMemory is the bytes that the Redis at addr has in use.
func RedisMemory(addr string) (float64, error) {
	client := redis.NewClient(&redis.Options{Addr: addr})
	defer client.Close()
	info := client.InfoMap(context.Background(), "memory")
	if err := info.Err(); err != nil {
		return 0, err
	}
	return strconv.ParseFloat(info.Item("Memory", "used_memory"), 64)
}
