// Package catalogs tests the encrypting catalog under real Spark, around REST, JDBC, Hive, Hadoop and Glue
// catalogs. The tests are behind the build tag spark; run them with "make test-catalogs".
//
// A test is one file that calls register; basics_test.go is a short example. Java that must run in Spark's
// driver goes in testdata, and must compile with Spark 3.5 too.
package catalogs
