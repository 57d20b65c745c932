import java.math.BigDecimal;
import java.sql.*;
import java.time.LocalDate;
import java.util.*;

/** Arguments: a URL, a schema, and "read" or "write". It prints a line for each answer. */
public class Jdbc {
  public static void main(String[] args) throws SQLException {
    try (Connection connection = DriverManager.getConnection(args[0])) {
      connection.setSchema(args[1]);
      if (args[2].equals("read")) read(connection, args[1]);
      else write(connection);
    }
  }

  static void print(String label, ResultSet rows, String... columns) throws SQLException {
    List<String> cells = new ArrayList<>();
    while (rows.next()) {
      for (String column : columns) cells.add(rows.getString(column));
    }
    System.out.println(label + "=" + String.join(",", cells));
  }

  static void read(Connection connection, String schema) throws SQLException {
    DatabaseMetaData meta = connection.getMetaData();
    print("catalogs", meta.getCatalogs(), "TABLE_CAT");
    print("schemas", meta.getSchemas(null, schema), "TABLE_SCHEM");
    print("tables", meta.getTables(null, schema, "%", new String[] {"TABLE", "VIEW"}), "TABLE_NAME", "TABLE_TYPE", "REMARKS");
    print("columns", meta.getColumns(null, schema, "orders", "%"), "COLUMN_NAME");
    print("amount", meta.getColumns(null, schema, "orders", "amount"), "TYPE_NAME", "COLUMN_SIZE", "DECIMAL_DIGITS");
    print("key", meta.getPrimaryKeys(null, schema, "orders"), "COLUMN_NAME");
    print("references", meta.getImportedKeys(null, schema, "orders"), "FKCOLUMN_NAME");
    print("indexes", meta.getIndexInfo(null, schema, "orders", false, false), "COLUMN_NAME");
    print("functions", meta.getFunctions(null, schema, "%"), "FUNCTION_NAME");
    print("types", meta.getTypeInfo(), "TYPE_NAME");
    meta.getSQLKeywords();
    connection.setAutoCommit(false);
    String query = "SELECT * FROM orders WHERE day > ? AND amount > ? ORDER BY id";
    try (PreparedStatement select = connection.prepareStatement(query)) {
      select.setFetchSize(1);
      // From the fifth time on, the driver keeps the statement and asks for binary values.
      for (int i = 0; i < 7; i++) {
        select.setObject(1, LocalDate.of(2000, 1, 1));
        select.setBigDecimal(2, new BigDecimal("0.25"));
        print("rows", select.executeQuery(), "id", "amount", "day", "card");
      }
      print("result", select.executeQuery(), "id");
      System.out.println("type=" + select.getMetaData().getColumnTypeName(1));
    }
  }

  static void write(Connection connection) throws SQLException {
    connection.setAutoCommit(false);
    connection.createStatement().execute("CREATE TABLE t (id bigint, v text, ts timestamp)");
    try (PreparedStatement insert = connection.prepareStatement("INSERT INTO t VALUES (?, ?, ?)")) {
      for (int id = 0; id < 300; id++) {
        insert.setLong(1, id);
        insert.setString(2, id == 0 ? null : "é" + id);
        insert.setTimestamp(3, Timestamp.valueOf("2026-01-02 03:04:05.678"));
        insert.addBatch();
      }
      insert.executeBatch();
    }
    System.out.println("deleted=" + connection.createStatement().executeUpdate("DELETE FROM t WHERE id > 1"));
    connection.commit();
  }
}
