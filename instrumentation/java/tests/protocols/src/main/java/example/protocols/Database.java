package example.protocols;

import com.zaxxer.hikari.HikariDataSource;
import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Types;

/** H2, reached directly or through a pool. Whatever a request writes is rolled back. */
final class Database {
    private static final String URL = "jdbc:h2:mem:example";

    private final HikariDataSource pool = new HikariDataSource();
    private final PreparedStatement cached;

    Database() throws SQLException {
        Connection first = DriverManager.getConnection(URL);
        first.createStatement().execute("create table items(id int primary key, name text, price decimal(9, 2))");
        cached = first.prepareStatement("select x from system_range(1, ?)");
        pool.setJdbcUrl(URL);
        pool.getConnection().close();
    }

    String run(String source, String way) throws SQLException {
        try (Connection connection = source.equals("pool") ? pool.getConnection() : DriverManager.getConnection(URL)) {
            connection.setAutoCommit(false);
            return way.equals("cached") ? count() : writeAndRead(connection);
        }
    }

    private String count() throws SQLException {
        cached.setLong(1, 100);
        long sum = 0;
        try (ResultSet rows = cached.executeQuery()) {
            while (rows.next()) {
                sum += rows.getLong(1);
            }
        }
        return String.valueOf(sum);
    }

    private static String writeAndRead(Connection connection) throws SQLException {
        try (PreparedStatement insert = connection.prepareStatement("insert into items values (?, ?, ?)");
                Statement select = connection.createStatement()) {
            insert.setInt(1, 1);
            insert.setString(2, "a \"mug\"");
            insert.setObject(3, new BigDecimal("9.50"));
            insert.executeUpdate();
            String read = "";
            try {
                insert.executeUpdate();
            } catch (SQLException duplicate) {
                read = "refused";
            }
            insert.setInt(1, 2);
            insert.setNull(3, Types.DECIMAL);
            insert.addBatch();
            insert.executeBatch();

            select.execute("select * from items order by id");
            for (ResultSet rows = select.getResultSet(); rows.next();) {
                read += " " + rows.getInt("id") + " " + rows.getDouble(3) + " " + rows.wasNull();
            }
            return read;
        }
    }
}
