import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/** Runs each argument as Flink SQL, and prints the rows that it selects. */
public class FlinkSql {
  public static void main(String[] statements) throws Exception {
    var settings = new org.apache.flink.configuration.Configuration();
    settings.setString("parallelism.default", "1");
    for (String part : new String[] {"rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"}) {
      settings.setString(part, "127.0.0.1");
    }
    var tables = TableEnvironment.create(EnvironmentSettings.newInstance().withConfiguration(settings).build());
    for (String statement : statements) {
      TableResult result = tables.executeSql(statement);
      if (statement.startsWith("SELECT")) {
        result.collect().forEachRemaining(System.out::println);
      } else {
        result.await();
      }
    }
    System.exit(0);
  }
}
