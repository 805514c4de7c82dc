<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0"
         xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <groupId>io.keyberg</groupId>
  <artifactId>keyberg-client</artifactId>
  <version>${revision}</version>
  <name>keyberg client</name>
  <description>Calls a keyberg daemon from Iceberg, Parquet and plain Java.</description>
  <url>https://github.com/keyberg/keyberg</url>
  <licenses>
    <license>
      <name>Apache-2.0</name>
      <url>https://www.apache.org/licenses/LICENSE-2.0.txt</url>
    </license>
  </licenses>
  <scm>
    <connection>scm:git:https://github.com/keyberg/keyberg.git</connection>
    <url>https://github.com/keyberg/keyberg</url>
  </scm>

  <properties>
    <!-- The Makefile and scripts/dist replace this with the version from git. -->
    <revision>0.0.0-SNAPSHOT</revision>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <project.build.outputTimestamp>2026-01-01T00:00:00Z</project.build.outputTimestamp>
    <grpc.version>1.85.1</grpc.version>
    <protobuf.version>4.36.2</protobuf.version>
    <!-- The version that gRPC brings, which JarIT checks. It only selects the licence texts. -->
    <netty.version>4.2.17.Final</netty.version>
    <iceberg.version>1.12.0</iceberg.version>
    <hadoop.version>3.4.2</hadoop.version>
    <spark.version>4.1.4</spark.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.grpc</groupId>
      <artifactId>grpc-netty</artifactId>
      <version>${grpc.version}</version>
    </dependency>
    <dependency>
      <groupId>io.grpc</groupId>
      <artifactId>grpc-protobuf</artifactId>
      <version>${grpc.version}</version>
    </dependency>
    <dependency>
      <groupId>io.grpc</groupId>
      <artifactId>grpc-stub</artifactId>
      <version>${grpc.version}</version>
    </dependency>
    <dependency>
      <groupId>com.google.protobuf</groupId>
      <artifactId>protobuf-java</artifactId>
      <version>${protobuf.version}</version>
    </dependency>
    <!-- Engines relocate Iceberg's Jackson, each in its own way. gRPC brings this library anyway. -->
    <dependency>
      <groupId>com.google.code.gson</groupId>
      <artifactId>gson</artifactId>
      <version>2.14.0</version>
    </dependency>

    <dependency>
      <groupId>org.apache.iceberg</groupId>
      <artifactId>iceberg-core</artifactId>
      <version>${iceberg.version}</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>org.apache.parquet</groupId>
      <artifactId>parquet-hadoop</artifactId>
      <version>1.17.1</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-client-api</artifactId>
      <version>${hadoop.version}</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>io.opentelemetry</groupId>
      <artifactId>opentelemetry-api</artifactId>
      <version>1.68.0</version>
      <scope>provided</scope>
    </dependency>

    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-client-runtime</artifactId>
      <version>${hadoop.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.xerial</groupId>
      <artifactId>sqlite-jdbc</artifactId>
      <version>3.50.3.0</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.apache.iceberg</groupId>
      <artifactId>iceberg-data</artifactId>
      <version>${iceberg.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.apache.iceberg</groupId>
      <artifactId>iceberg-parquet</artifactId>
      <version>${iceberg.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>com.esotericsoftware</groupId>
      <artifactId>kryo-shaded</artifactId>
      <version>4.0.3</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.bouncycastle</groupId>
      <artifactId>bcpkix-jdk18on</artifactId>
      <version>1.87</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <version>6.1.3</version>
      <scope>test</scope>
    </dependency>

    <!-- For io.keyberg.spark, which may use only what links on Spark 3.5 with Scala 2.12 too. The exclusions keep
         Spark's own Netty, protobuf and Gson from changing what is shaded. Iceberg's runtimes hold relocated
         copies of its other modules, and so must stay at the end. -->
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-catalyst_2.13</artifactId>
      <version>${spark.version}</version>
      <scope>provided</scope>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-common-utils_2.13</artifactId>
      <version>${spark.version}</version>
      <scope>provided</scope>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-common-utils-java_2.13</artifactId>
      <version>${spark.version}</version>
      <scope>provided</scope>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-core_2.13</artifactId>
      <version>${spark.version}</version>
      <scope>provided</scope>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-sql_2.13</artifactId>
      <version>${spark.version}</version>
      <scope>provided</scope>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-sql-api_2.13</artifactId>
      <version>${spark.version}</version>
      <scope>provided</scope>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-unsafe_2.13</artifactId>
      <version>${spark.version}</version>
      <scope>provided</scope>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>org.scala-lang</groupId>
      <artifactId>scala-library</artifactId>
      <version>2.13.17</version>
      <scope>provided</scope>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.iceberg</groupId>
      <artifactId>iceberg-spark-runtime-4.1_2.13</artifactId>
      <version>${iceberg.version}</version>
      <scope>provided</scope>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <!-- It comes last, and so adds only the classes that 4.1 lacks: the procedure API of Spark 3.5. -->
    <dependency>
      <groupId>org.apache.iceberg</groupId>
      <artifactId>iceberg-spark-runtime-3.5_2.12</artifactId>
      <version>${iceberg.version}</version>
      <scope>provided</scope>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
  </dependencies>

  <build>
    <finalName>keyberg-client</finalName>
    <plugins>
      <plugin>
        <artifactId>maven-clean-plugin</artifactId>
        <version>3.5.0</version>
      </plugin>
      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.5.0</version>
      </plugin>
      <plugin>
        <artifactId>maven-install-plugin</artifactId>
        <version>3.2.0</version>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.6.1</version>
      </plugin>
      <plugin>
        <groupId>io.github.ascopes</groupId>
        <artifactId>protobuf-maven-plugin</artifactId>
        <version>3.10.3</version>
        <configuration>
          <protocVersion>${protobuf.version}</protocVersion>
          <sourceDirectories>
            <sourceDirectory>${project.basedir}/../../proto</sourceDirectory>
          </sourceDirectories>
          <embedSourcesInClassOutputs>false</embedSourcesInClassOutputs>
          <dependencyScopes>
            <scope>compile</scope>
          </dependencyScopes>
          <binaryMavenPlugins>
            <binaryMavenPlugin>
              <groupId>io.grpc</groupId>
              <artifactId>protoc-gen-grpc-java</artifactId>
              <version>${grpc.version}</version>
            </binaryMavenPlugin>
          </binaryMavenPlugins>
        </configuration>
        <executions>
          <execution>
            <goals>
              <goal>generate</goal>
            </goals>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.16.0</version>
        <configuration>
          <proc>none</proc>
          <compilerArgs>
            <!-- Spark's classes name annotations that are not on the class path. -->
            <arg>-Xlint:all,-classfile</arg>
            <arg>-Werror</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <!-- This copies licence texts into the jar, since the bundled jars hold no licence files. -->
        <artifactId>maven-antrun-plugin</artifactId>
        <version>3.1.0</version>
        <dependencies>
          <!-- Netty ships its NOTICE and the licences of the code that it includes only with its native code. -->
          <dependency>
            <groupId>io.netty</groupId>
            <artifactId>netty-codec-native-quic</artifactId>
            <version>${netty.version}</version>
            <classifier>linux-x86_64</classifier>
          </dependency>
        </dependencies>
        <executions>
          <execution>
            <!-- Each class in src/main/spark35 is compiled against Spark 3.5's catalog, and replaces its namesake. -->
            <id>spark35</id>
            <phase>prepare-package</phase>
            <goals>
              <goal>run</goal>
            </goals>
            <configuration>
              <target>
                <delete dir="${project.build.outputDirectory}" includes="io/keyberg/spark/Spark35*Catalog.class"/>
                <javac srcdir="${project.basedir}/src/main/spark35" destdir="${project.build.outputDirectory}"
                       release="${maven.compiler.release}" encoding="UTF-8" debug="true" includeantruntime="false">
                  <compilerarg value="-proc:none"/>
                  <classpath>
                    <pathelement location="${org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:jar}"/>
                    <path refid="maven.compile.classpath"/>
                  </classpath>
                </javac>
              </target>
            </configuration>
          </execution>
          <execution>
            <phase>prepare-package</phase>
            <goals>
              <goal>run</goal>
            </goals>
            <configuration>
              <target>
                <property name="meta" value="${project.build.outputDirectory}/META-INF"/>
                <copy file="${project.basedir}/../../LICENSE" todir="${meta}"/>
                <unzip dest="${meta}/licenses/netty">
                  <restrict>
                    <path refid="maven.plugin.classpath"/>
                    <name name="**/netty-codec-native-quic-*.jar" handledirsep="true"/>
                  </restrict>
                  <patternset includes="META-INF/*.txt META-INF/license/*.txt"/>
                  <cutdirsmapper dirs="1"/>
                </unzip>
                <!-- Protocol Buffers has its licence as the opening comment of a .proto file. -->
                <concat destfile="${meta}/licenses/protobuf/LICENSE.txt">
                  <zipentry zipfile="${com.google.protobuf:protobuf-java:jar}" name="google/protobuf/any.proto"/>
                  <filterchain>
                    <headfilter lines="29"/>
                    <replaceregex pattern="^// ?" replace=""/>
                  </filterchain>
                </concat>
              </target>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.5.1</version>
        <configuration>
          <archive>
            <manifest>
              <addDefaultImplementationEntries>true</addDefaultImplementationEntries>
            </manifest>
            <manifestEntries>
              <Automatic-Module-Name>io.keyberg</Automatic-Module-Name>
            </manifestEntries>
          </archive>
          <!-- Else a second build would shade the shaded jar. -->
          <forceCreation>true</forceCreation>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-shade-plugin</artifactId>
        <version>3.6.2</version>
        <configuration>
          <artifactSet>
            <!-- Annotations, which nothing reads at run time. -->
            <excludes>
              <exclude>com.google.android:annotations</exclude>
              <exclude>com.google.code.findbugs:jsr305</exclude>
              <exclude>com.google.errorprone:error_prone_annotations</exclude>
              <exclude>com.google.j2objc:j2objc-annotations</exclude>
              <exclude>org.codehaus.mojo:animal-sniffer-annotations</exclude>
              <exclude>org.jspecify:jspecify</exclude>
            </excludes>
          </artifactSet>
          <!-- This renames service files and Netty's system properties too. There is no native library. -->
          <relocations>
            <relocation>
              <pattern>com.google.</pattern>
              <shadedPattern>io.keyberg.shaded.com.google.</shadedPattern>
            </relocation>
            <relocation>
              <pattern>io.grpc.</pattern>
              <shadedPattern>io.keyberg.shaded.io.grpc.</shadedPattern>
            </relocation>
            <relocation>
              <pattern>io.netty.</pattern>
              <shadedPattern>io.keyberg.shaded.io.netty.</shadedPattern>
            </relocation>
            <relocation>
              <pattern>io.perfmark.</pattern>
              <shadedPattern>io.keyberg.shaded.io.perfmark.</shadedPattern>
            </relocation>
            <!-- Our own stubs too, so that an application can generate its own. -->
            <relocation>
              <pattern>io.keyberg.v1.</pattern>
              <shadedPattern>io.keyberg.shaded.v1.</shadedPattern>
            </relocation>
          </relocations>
          <filters>
            <filter>
              <artifact>*:*</artifact>
              <excludes>
                <exclude>**/*.proto</exclude>
                <exclude>module-info.class</exclude>
                <exclude>META-INF/INDEX.LIST</exclude>
                <exclude>META-INF/io.netty.versions.properties</exclude>
                <exclude>META-INF/native-image/**</exclude>
                <exclude>META-INF/proguard/**</exclude>
                <exclude>META-INF/services/reactor.*</exclude>
                <exclude>META-INF/versions/**</exclude>
              </excludes>
            </filter>
            <filter>
              <!-- Nothing uses the Public Suffix List, which has a licence of its own. -->
              <artifact>com.google.guava:*</artifact>
              <excludes>
                <exclude>com/google/thirdparty/**</exclude>
                <exclude>com/google/common/net/HostSpecifier*</exclude>
                <exclude>com/google/common/net/InternetDomainName*</exclude>
                <exclude>META-INF/LICENSE</exclude>
              </excludes>
            </filter>
            <filter>
              <artifact>com.google.api.grpc:proto-google-common-protos</artifact>
              <includes>
                <include>com/google/rpc/*</include>
              </includes>
            </filter>
          </filters>
          <transformers>
            <transformer implementation="org.apache.maven.plugins.shade.resource.ServicesResourceTransformer"/>
            <transformer implementation="org.apache.maven.plugins.shade.resource.ManifestResourceTransformer"/>
          </transformers>
        </configuration>
        <executions>
          <execution>
            <goals>
              <goal>shade</goal>
            </goals>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-failsafe-plugin</artifactId>
        <version>3.6.1</version>
        <configuration>
          <!-- The tests see the shaded jar, and not what went into it. -->
          <classpathDependencyScopeExclude>runtime</classpathDependencyScopeExclude>
          <classpathDependencyExcludes>
            <exclude>org.apache.spark:*</exclude>
            <exclude>org.scala-lang:*</exclude>
            <exclude>org.apache.iceberg:iceberg-spark-*</exclude>
          </classpathDependencyExcludes>
          <failIfNoTests>true</failIfNoTests>
          <systemPropertyVariables>
            <junit.jupiter.execution.timeout.default>2m</junit.jupiter.execution.timeout.default>
            <jar.version>${project.version}</jar.version>
            <netty.version>${netty.version}</netty.version>
          </systemPropertyVariables>
        </configuration>
        <executions>
          <execution>
            <goals>
              <goal>integration-test</goal>
              <goal>verify</goal>
            </goals>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <groupId>com.diffplug.spotless</groupId>
        <artifactId>spotless-maven-plugin</artifactId>
        <version>3.11.0</version>
        <configuration>
          <java>
            <includes>
              <include>src/**/*.java</include>
            </includes>
            <googleJavaFormat>
              <version>1.28.0</version>
            </googleJavaFormat>
          </java>
        </configuration>
        <executions>
          <execution>
            <goals>
              <goal>check</goal>
            </goals>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
