tilecore_library(Layout Access.cpp Layout.cpp Standard.cpp LINK TileCoreLLVM)
