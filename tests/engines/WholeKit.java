import org.apache.iceberg.catalog.Namespace;
import org.junit.jupiter.api.AfterEach;

/** The kit's table tests, with those that it skips because Iceberg's own server fails them. */
public class WholeKit extends org.apache.iceberg.rest.RESTCompatibilityKitCatalogTests {
  @Override
  protected boolean supportsNestedNamespaces() {
    return true;
  }

  @Override
  protected boolean supportsNamesWithSlashes() {
    return true;
  }

  /** The kit's own clean-up does not know those tests' namespaces. */
  @AfterEach
  void dropNested() {
    if (catalog().namespaceExists(Namespace.of("parent"))) {
      catalog().listNamespaces(Namespace.of("parent")).forEach(catalog()::dropNamespace);
      catalog().dropNamespace(Namespace.of("parent"));
    }
  }
}
