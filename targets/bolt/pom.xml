<?xml version="1.0" encoding="UTF-8"?>
<!-- `mvn package` copies Bolt and its libraries, as released, to target/lib, and Hessian 4 to target/hessian4. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>spanfuzz.targets</groupId>
  <artifactId>freight</artifactId>
  <version>0.1.0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>com.alipay.sofa</groupId>
      <artifactId>bolt</artifactId>
      <version>1.6.12</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <executions>
          <execution>
            <phase>package</phase>
            <goals>
              <goal>copy-dependencies</goal>
              <goal>copy</goal>
            </goals>
            <configuration>
              <outputDirectory>${project.build.directory}/lib</outputDirectory>
              <artifactItems>
                <artifactItem>
                  <groupId>com.alipay.sofa</groupId>
                  <artifactId>hessian</artifactId>
                  <version>4.0.4</version>
                  <outputDirectory>${project.build.directory}/hessian4</outputDirectory>
                </artifactItem>
              </artifactItems>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
