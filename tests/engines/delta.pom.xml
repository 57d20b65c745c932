<!-- What Spark needs for Delta Lake. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>firn</groupId>
  <artifactId>delta</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>io.delta</groupId>
      <artifactId>delta-spark_4.1_2.13</artifactId>
      <version>4.4.1</version>
    </dependency>
  </dependencies>
</project>
