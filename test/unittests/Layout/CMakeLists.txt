tilecore_unittest(Layout AccessTest.cpp LayoutTest.cpp StandardTest.cpp LINK TileCoreLayout)
