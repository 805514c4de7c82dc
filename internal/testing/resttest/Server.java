import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.TableMetadataParser;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;

/**
 * "serve FOLDER PORT" runs Iceberg's reference REST server on loopback. "respell FROM TO ..." writes
 * each metadata.json anew, as the text of which a Hive catalog records the hash.
 */
public final class Server {
  public static void main(String[] args) throws Exception {
    if (args[0].equals("serve")) {
      serve(args[1], Integer.parseInt(args[2]));
      return;
    }
    for (int i = 1; i < args.length; i += 2) {
      String file = Files.readString(Path.of(args[i]));
      Files.writeString(
          Path.of(args[i + 1]), TableMetadataParser.toJson(TableMetadataParser.fromJson(file)));
    }
  }

  private static void serve(String folder, int port) throws Exception {
    JdbcCatalog catalog = new JdbcCatalog();
    catalog.setConf(new Configuration());
    catalog.initialize(
        "reference",
        Map.of(
            "uri", "jdbc:sqlite:" + folder + "/catalog.db",
            "warehouse", folder,
            "clients", "1",
            // This has views, which a client looks for before it replaces a table.
            "jdbc.schema-version", "V1"));
    ServletContextHandler context = new ServletContextHandler();
    context.addServlet(
        new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(catalog))), "/*");
    var server = new org.eclipse.jetty.server.Server(new InetSocketAddress("127.0.0.1", port));
    server.setHandler(context);
    server.start();
    System.out.println("the catalog is ready");
    server.join();
  }
}
