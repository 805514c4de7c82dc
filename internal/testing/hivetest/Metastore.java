import java.net.InetSocketAddress;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.TSetIpAddressProcessor;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** "FOLDER PORT" serves Hive's metastore on loopback. Hive's own main listens on every address. */
public final class Metastore {
  public static void main(String[] args) throws Exception {
    String folder = args[0];
    HiveConf conf = new HiveConf();
    conf.set("javax.jdo.option.ConnectionURL", "jdbc:derby:memory:metastore;create=true");
    conf.set("datanucleus.schema.autoCreateAll", "true");
    conf.set("hive.metastore.schema.verification", "false");
    conf.set("hive.metastore.disallow.incompatible.col.type.changes", "false");
    conf.set("hive.metastore.warehouse.dir", "file:" + folder);

    var store = new HiveMetaStore.HMSHandler("metastore", conf, false);
    IHMSHandler handler = RetryingHMSHandler.getProxy(conf, store, false);
    var socket = new TServerSocket(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[1])));
    var options = new TThreadPoolServer.Args(socket).processor(new TSetIpAddressProcessor<>(handler));
    System.out.println("the metastore is ready");
    new TThreadPoolServer(options).serve();
  }
}
