import java.io.StringWriter;
import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.sql.Statement;
import java.util.StringJoiner;
import org.postgresql.PGConnection;

/** Prints what JDBC's usual calls give, a line for each. It commits nothing. */
public class Clinic {
  public static void main(String[] arguments) throws Exception {
    try (Connection connection = DriverManager.getConnection(arguments[0], arguments[1], arguments[2])) {
      connection.setAutoCommit(false);
      describe(connection);
      read(connection);
      write(connection);
      connection.rollback();
    }
  }

  static void print(String title, ResultSet rows, String... columns) throws SQLException {
    StringJoiner line = new StringJoiner(" ", title + ": ", "");
    while (rows.next()) {
      for (String column : columns) line.add(String.valueOf(rows.getObject(column)));
    }
    System.out.println(line);
  }

  static void describe(Connection connection) throws SQLException {
    DatabaseMetaData catalog = connection.getMetaData();
    print("schemas", catalog.getSchemas(), "TABLE_SCHEM");
    print("tables", catalog.getTables(null, null, "%", new String[] {"TABLE"}), "TABLE_NAME");
    print("fee", catalog.getColumns(null, null, "patient", "fee"), "TYPE_NAME", "COLUMN_SIZE", "DECIMAL_DIGITS");
    print("keys", catalog.getImportedKeys(null, null, "visit"), "PKTABLE_NAME", "FKCOLUMN_NAME");
  }

  static void read(Connection connection) throws Exception {
    // From its sixth run on, the driver names the statement and asks for binary results.
    PreparedStatement search = connection.prepareStatement("SELECT * FROM patient WHERE phone = ?");
    search.setString(1, "555-0101");
    for (int run = 0; run < 7; run++) search.executeQuery().close();
    print("search", search.executeQuery(), "name", "card", "fee");

    Statement cursor = connection.createStatement();
    cursor.setFetchSize(1);
    print("cursor", cursor.executeQuery("SELECT phone FROM contact ORDER BY id"), "phone");

    StringWriter copy = new StringWriter();
    connection.unwrap(PGConnection.class).getCopyAPI().copyOut("COPY patient (card) TO STDOUT", copy);
    System.out.println("copy: " + copy.toString().trim().replace('\n', ' '));
  }

  static void write(Connection connection) throws SQLException {
    PreparedStatement insert =
        connection.prepareStatement(
            "INSERT INTO patient (name, phone, card) VALUES ('Dee', ?, ?)", Statement.RETURN_GENERATED_KEYS);
    for (int number = 0; number < 2; number++) {
      insert.setString(1, "555-020" + number);
      insert.setString(2, "1234567" + number);
      insert.addBatch();
    }
    insert.executeBatch();
    print("inserted", insert.getGeneratedKeys(), "phone", "card");

    ResultSet row =
        connection
            .createStatement(ResultSet.TYPE_SCROLL_INSENSITIVE, ResultSet.CONCUR_UPDATABLE)
            .executeQuery("SELECT id, phone, card, fee FROM patient WHERE id = 2");
    row.next();
    row.updateString("phone", "555-0300");
    row.updateString("card", row.getString("card"));
    row.updateRow();

    Savepoint before = connection.setSavepoint();
    PreparedStatement charge = connection.prepareStatement("UPDATE patient SET fee = ? WHERE id = 2");
    charge.setBigDecimal(1, new BigDecimal("7.5"));
    try {
      System.out.println("charged: " + charge.executeUpdate());
    } catch (SQLException refusal) {
      System.out.println("charged: " + refusal.getSQLState());
      connection.rollback(before);
    }
    Statement after = connection.createStatement();
    print("updated", after.executeQuery("SELECT * FROM patient WHERE id = 2"), "phone", "card", "fee");
  }
}
