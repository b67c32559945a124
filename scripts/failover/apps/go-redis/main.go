// go-redis, with a goroutine for each request.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	script        = "return redis.call('RPUSH', KEYS[1], ARGV[1])"
	watchAttempts = 3
)

var ctx = context.Background()

// Settings are durations, such as "500ms", and a mode for MaintNotificationsConfig.
func connect(port, settings string) *redis.ClusterClient {
	options := redis.ClusterOptions{Addrs: []string{"127.0.0.1:" + port}}
	fields := map[string]*time.Duration{
		"DialTimeout":                &options.DialTimeout,
		"ReadTimeout":                &options.ReadTimeout,
		"ClusterStateReloadInterval": &options.ClusterStateReloadInterval,
	}
	var values map[string]string
	if err := json.Unmarshal([]byte(settings), &values); err != nil {
		log.Fatal(err)
	}
	for name, value := range values {
		if name == "MaintNotificationsConfig" {
			options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.Mode(value)}
			continue
		}
		duration, err := time.ParseDuration(value)
		if err != nil || fields[name] == nil {
			log.Fatalf("cannot set %s to %s", name, value)
		}
		*fields[name] = duration
	}
	return redis.NewClusterClient(&options)
}

func watch(client *redis.ClusterClient, key string, number int) (reply int64, err error) {
	attempt := func(tx *redis.Tx) error {
		length, err := tx.LLen(ctx, key).Result()
		if err != nil {
			return err
		}
		transaction := tx.TxPipeline()
		push := transaction.RPush(ctx, key, number)
		if _, err := transaction.Exec(ctx); err != nil {
			return err
		}
		if reply = push.Val(); reply != length+1 {
			return errors.New("WATCH missed a write")
		}
		return nil
	}
	for range watchAttempts {
		if err := client.Watch(ctx, attempt, key); !errors.Is(err, redis.TxFailedErr) {
			return reply, err
		}
	}
	return 0, nil
}

func pushAll(batch redis.Pipeliner, first int, keys []string) {
	var pushes []*redis.IntCmd
	for index, key := range keys {
		pushes = append(pushes, batch.RPush(ctx, key, first+index))
	}
	// Each command keeps its own error.
	_, _ = batch.Exec(ctx)
	for index, push := range pushes {
		answer(first + index)(push.Result())
	}
}

func answer(number int) func(int64, error) {
	return func(reply int64, err error) {
		result := strconv.FormatInt(reply, 10)
		if err != nil {
			result = strings.ReplaceAll(err.Error(), "\n", " ")
		}
		fmt.Printf("%d %.6f %s\n", number, float64(time.Now().UnixMicro())/1e6, result)
	}
}

func perform(client *redis.ClusterClient, first int, operation string, keys []string) {
	switch operation {
	case "incr":
		answer(first)(client.Incr(ctx, keys[0]).Result())
	case "push":
		answer(first)(client.RPush(ctx, keys[0], first).Result())
	case "script":
		answer(first)(client.Eval(ctx, script, keys, first).Int64())
	case "watch":
		answer(first)(watch(client, keys[0], first))
	case "pipeline":
		pushAll(client.Pipeline(), first, keys)
	case "multi":
		pushAll(client.TxPipeline(), first, keys)
	}
}

func main() {
	logging.Disable()
	client := connect(os.Args[1], os.Args[2])
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Fields(lines.Text())
		first, err := strconv.Atoi(words[0])
		if err != nil {
			log.Fatal(err)
		}
		go perform(client, first, words[1], words[2:])
	}
}
