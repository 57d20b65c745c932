import org.apache.spark.sql.SparkSession;

/** Runs its arguments as SQL, on a Spark that the system properties set up. */
public class SparkSql {
  public static void main(String[] statements) {
    SparkSession spark = SparkSession.builder().master("local[1]").getOrCreate();
    spark.sparkContext().setLogLevel("OFF");
    int code = 0;
    try {
      for (String statement : statements) {
        for (String row : spark.sql(statement).toJSON().collectAsList()) {
          if (statement.startsWith("SELECT")) System.out.println(row);
        }
      }
    } catch (Exception error) {
      for (Throwable cause = error; cause != null; cause = cause.getCause()) System.err.println(cause);
      code = 1;
    }
    // Hudi leaves threads behind.
    Runtime.getRuntime().halt(code);
  }
}
