import java.sql.*;
import java.util.*;
import java.util.concurrent.*;

/** Many connections, each with a setting and server-side statements of its own. Prints how many held. */
public class Pooled {
  static int work(String url, int number) throws SQLException {
    int right = 0;
    try (Connection connection = DriverManager.getConnection(url)) {
      connection.createStatement().execute("SET app.number = " + number);
      connection.setAutoCommit(number % 2 == 0);
      PreparedStatement sum =
          connection.prepareStatement("SELECT current_setting('app.number')::int + " + number + " + ?");
      for (int round = 0; round < 10; round++) {
        sum.setInt(1, round);
        ResultSet result = sum.executeQuery();
        if (result.next() && result.getInt(1) == 2 * number + round) right++;
        if (!connection.getAutoCommit()) connection.commit();
        connection.createStatement().execute("SELECT pg_sleep(0.01)");
        if (!connection.getAutoCommit()) connection.commit();
      }
    }
    return right;
  }

  public static void main(String[] arguments) throws Exception {
    List<Callable<Integer>> jobs = new ArrayList<>();
    for (int each = 0; each < 12; each++) {
      int number = each;
      jobs.add(() -> work(arguments[0], number));
    }
    ExecutorService threads = Executors.newCachedThreadPool();
    List<Future<Integer>> results = threads.invokeAll(jobs);
    threads.shutdown();
    int right = 0;
    for (Future<Integer> result : results) right += result.get();
    System.out.println(right);
  }
}
