import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.io.FileReader;
import java.util.Properties;

/** Runs Debezium with no sink, and prints the seconds from its first change to its last. */
public class CountChanges {
  static long seen;
  static long start;

  public static void main(String[] args) throws Exception {
    Properties settings = new Properties();
    settings.load(new FileReader(args[0]));
    long wanted = Long.parseLong(args[1]);
    DebeziumEngine.create(Connect.class)
        .using(settings)
        .using((isDone, message, error) -> System.err.println(message + ": " + error))
        .notifying(
            (records, committer) -> {
              if (seen == 0) start = System.nanoTime();
              seen += records.size();
              if (seen < wanted) return;
              System.out.println((System.nanoTime() - start) / 1e9);
              Runtime.getRuntime().halt(0);
            })
        .build()
        .run();
  }
}
