// Package spark measures keyberg under real Spark. The benchmark is a test
// behind the build tag spark; run it with "make bench-spark".
package spark
