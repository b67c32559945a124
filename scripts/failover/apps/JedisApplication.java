// Jedis, with threads. It only increments.
// The class path needs Jedis 8 and its dependencies: commons-pool2, gson, json, slf4j-api and
// redis-authx-core.

import com.google.gson.Gson;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.Executors;
import redis.clients.jedis.ConnectionPoolConfig;
import redis.clients.jedis.DefaultJedisClientConfig;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.RedisClusterClient;

public class JedisApplication {
  /** Times are in milliseconds. What is null keeps its default. */
  static class Settings {
    Integer timeoutMillis, maxAttempts, maxTotalRetriesDuration, topologyRefreshPeriod, maxTotal;
  }

  static RedisClusterClient connect(int port, Settings settings) {
    var builder = RedisClusterClient.builder().nodes(Set.of(new HostAndPort("127.0.0.1", port)));
    if (settings.timeoutMillis != null) {
      builder.clientConfig(
          DefaultJedisClientConfig.builder().timeoutMillis(settings.timeoutMillis).build());
    }
    if (settings.maxAttempts != null) {
      builder.maxAttempts(settings.maxAttempts);
    }
    if (settings.maxTotalRetriesDuration != null) {
      builder.maxTotalRetriesDuration(Duration.ofMillis(settings.maxTotalRetriesDuration));
    }
    if (settings.topologyRefreshPeriod != null) {
      builder.topologyRefreshPeriod(Duration.ofMillis(settings.topologyRefreshPeriod));
    }
    if (settings.maxTotal != null) {
      var pool = new ConnectionPoolConfig();
      pool.setMaxTotal(settings.maxTotal);
      builder.poolConfig(pool);
    }
    return builder.build();
  }

  static String increment(RedisClusterClient client, String key) {
    try {
      return Long.toString(client.incr(key));
    } catch (RuntimeException error) {
      return error.toString().replace('\n', ' ');
    }
  }

  public static void main(String[] arguments) {
    var settings = new Gson().fromJson(arguments[1], Settings.class);
    var client = connect(Integer.parseInt(arguments[0]), settings);
    var threads = Executors.newCachedThreadPool();
    System.out.println("ready");
    new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> threads.execute(() -> {
      var words = line.split(" ");
      var result = increment(client, words[2]);
      System.out.println(words[0] + " " + System.currentTimeMillis() / 1000.0 + " " + result);
    }));
    System.exit(0);
  }
}
