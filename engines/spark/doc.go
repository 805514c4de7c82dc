// Package spark tests keyberg with real Spark, Iceberg and PyArrow. The tests
// are behind the build tag spark; run them with "make test-spark".
package spark
