<!-- PostgreSQL's JDBC driver. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>firn</groupId>
  <artifactId>jdbc</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.postgresql</groupId>
      <artifactId>postgresql</artifactId>
      <version>42.7.8</version>
    </dependency>
  </dependencies>
</project>
