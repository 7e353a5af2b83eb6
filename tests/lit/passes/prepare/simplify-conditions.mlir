// Within a branch's arms its condition is known, and after the branch it is not.
// RUN: tlc-opt --simplify %s | FileCheck %s

tile.program "p" {
  %flag = tile.scalar "flag" : i1
  tile.kernel grid() threads 32 {
    // CHECK:      scf.if %[[FLAG:.*]] {
    // CHECK-NEXT:   tile.print "then"
    // CHECK-NEXT: } else {
    // CHECK-NEXT:   tile.print "else"
    // CHECK-NEXT: }
    scf.if %flag {
      scf.if %flag {
        tile.print "then"
      }
    } else {
      scf.if %flag {
        tile.print "never"
      }
      tile.print "else"
    }
    // CHECK-NEXT: tile.print "between"
    // CHECK-NEXT: scf.if %[[FLAG]] {
    tile.print "between"
    scf.if %flag {
      tile.print "after"
    }
  }
}
