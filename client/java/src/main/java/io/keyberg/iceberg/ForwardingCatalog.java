package io.keyberg.iceberg;

import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.LoadContext;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.SupportsNamespaces;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.catalog.ViewCatalog;
import org.apache.iceberg.exceptions.NoSuchViewException;
import org.apache.iceberg.hadoop.HadoopCatalog;
import org.apache.iceberg.view.View;
import org.apache.iceberg.view.ViewBuilder;

/**
 * Passes on all that encryption does not touch. Engines look at a catalog's interfaces, so this
 * answers as an empty catalog would where the one inside has no views or namespaces.
 */
abstract class ForwardingCatalog implements Catalog, SupportsNamespaces, ViewCatalog {
  abstract Catalog delegate();

  @Override
  public abstract void initialize(String name, Map<String, String> properties);

  @Override
  public String name() {
    return delegate().name();
  }

  @Override
  public List<TableIdentifier> listTables(Namespace namespace) {
    return delegate().listTables(namespace);
  }

  @Override
  public boolean tableExists(TableIdentifier identifier) {
    return delegate().tableExists(identifier);
  }

  @Override
  public void invalidateTable(TableIdentifier identifier) {
    delegate().invalidateTable(identifier);
  }

  @Override
  public void createNamespace(Namespace namespace, Map<String, String> properties) {
    // Spark always adds an owner, and drops it only if it sees Hadoop's catalog, which refuses it.
    boolean dropOwner =
        delegate() instanceof HadoopCatalog && properties.keySet().equals(Set.of("owner"));
    namespaces().createNamespace(namespace, dropOwner ? Map.of() : properties);
  }

  @Override
  public List<Namespace> listNamespaces(Namespace parent) {
    return delegate() instanceof SupportsNamespaces inner
        ? inner.listNamespaces(parent)
        : List.of();
  }

  @Override
  public boolean namespaceExists(Namespace namespace) {
    return delegate() instanceof SupportsNamespaces inner && inner.namespaceExists(namespace);
  }

  @Override
  public Map<String, String> loadNamespaceMetadata(Namespace namespace) {
    return namespaces().loadNamespaceMetadata(namespace);
  }

  @Override
  public boolean dropNamespace(Namespace namespace) {
    return namespaces().dropNamespace(namespace);
  }

  @Override
  public boolean setProperties(Namespace namespace, Map<String, String> properties) {
    return namespaces().setProperties(namespace, properties);
  }

  @Override
  public boolean removeProperties(Namespace namespace, Set<String> names) {
    return namespaces().removeProperties(namespace, names);
  }

  private SupportsNamespaces namespaces() {
    if (delegate() instanceof SupportsNamespaces inner) {
      return inner;
    }
    throw new UnsupportedOperationException("Namespaces are not supported by catalog: " + name());
  }

  @Override
  public List<TableIdentifier> listViews(Namespace namespace) {
    return delegate() instanceof ViewCatalog inner ? inner.listViews(namespace) : List.of();
  }

  @Override
  public boolean viewExists(TableIdentifier identifier) {
    return delegate() instanceof ViewCatalog inner && inner.viewExists(identifier);
  }

  @Override
  public View loadView(TableIdentifier identifier) {
    return viewsWith(identifier).loadView(identifier);
  }

  @Override
  public View loadView(TableIdentifier identifier, LoadContext context) {
    return viewsWith(identifier).loadView(identifier, context);
  }

  @Override
  public ViewBuilder buildView(TableIdentifier identifier) {
    return views().buildView(identifier);
  }

  @Override
  public View registerView(TableIdentifier identifier, String metadataLocation) {
    return views().registerView(identifier, metadataLocation);
  }

  @Override
  public boolean dropView(TableIdentifier identifier) {
    return delegate() instanceof ViewCatalog inner && inner.dropView(identifier);
  }

  @Override
  public void renameView(TableIdentifier from, TableIdentifier to) {
    views().renameView(from, to);
  }

  @Override
  public void invalidateView(TableIdentifier identifier) {
    if (delegate() instanceof ViewCatalog inner) {
      inner.invalidateView(identifier);
    }
  }

  private ViewCatalog viewsWith(TableIdentifier identifier) {
    if (delegate() instanceof ViewCatalog inner) {
      return inner;
    }
    throw new NoSuchViewException("View does not exist: %s", identifier);
  }

  private ViewCatalog views() {
    if (delegate() instanceof ViewCatalog inner) {
      return inner;
    }
    throw new UnsupportedOperationException("Views are not supported by catalog: " + name());
  }
}
