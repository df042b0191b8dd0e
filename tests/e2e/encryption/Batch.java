import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.util.Arrays;

/** Inserts a batch, then a NULL and an empty string, and prints the batch's counts. */
public class Batch {
  public static void main(String[] arguments) throws Exception {
    try (Connection connection = DriverManager.getConnection(arguments[0], "app", arguments[1])) {
      connection.setAutoCommit(false);
      PreparedStatement insert = connection.prepareStatement("INSERT INTO staff(id,phone) VALUES (?,?)");
      for (int id = 10; id < 30; id++) {
        insert.setInt(1, id);
        insert.setString(2, "555-" + id);
        insert.addBatch();
      }
      System.out.println(Arrays.toString(insert.executeBatch()));
      insert = connection.prepareStatement("INSERT INTO staff(id,name,phone) VALUES (?,?,?)");
      for (int id = 3; id <= 4; id++) {
        insert.setInt(1, id);
        insert.setString(2, id == 3 ? null : "");
        insert.setString(3, id == 3 ? null : "");
        insert.executeUpdate();
      }
      connection.commit();
    }
  }
}
